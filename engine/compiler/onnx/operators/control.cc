#include "engine/compiler/onnx/file/syntax.h"
#include "engine/compiler/onnx/operators/scan.h"
#include "engine/compiler/onnx/operators/toolkit.h"

namespace cameo::onnx {
namespace {

Exprs if_else(const Operation& node) {
  return branch(node.builder(), cast(node.scalar(0), DType::kBool), node.subgraph("then_branch"),
                node.subgraph("else_branch"), node.captured(), node.output_count());
}

// Returns how many outputs of a body are stacked, after its first `carried`.
int stacked_outputs(const Operation& node, size_t carried) {
  const size_t outputs = node.attribute("body").graph->outputs.size();
  expect(outputs >= carried, "the body must have {} outputs or more", carried);
  return static_cast<int>(outputs - carried);
}

Exprs while_loop(const Operation& node) {
  Builder& builder = node.builder();
  const Body body = body_of_loop(node);
  const Exprs carried = node.inputs(2);
  const int stacked = stacked_outputs(node, 1 + carried.size());

  // Some files declare the trip number and the condition with one axis.
  const std::vector<Port>& ports = node.attribute("body").graph->inputs;
  const auto declared = [&](size_t i) {
    return Shape(i < ports.size() && ports[i].shape && ports[i].shape->size() == 1, 1);
  };
  const bool only_counts = node.optional(0) && !node.optional(1);
  const Body trip = [body, only_counts, number = declared(0), condition = declared(1)](Builder& inner,
                                                                                       const Exprs& in) {
    Exprs out =
        body(inner, joined({in[0], reshape(in[0], number), reshape(in[1], condition)}, {in.begin() + 2, in.end()}));
    out[0] = only_counts ? in[1] : out[0].type().ranked ? reshape(out[0], {}) : out[0];
    return out;
  };
  return loop(builder, node.optional(0) ? as_indices(node.scalar(0)) : builder.size_values({INT64_MAX}, {}),
              node.optional(1) ? cast(node.scalar(1), DType::kBool) : builder.size_values({1}, {}, DType::kBool),
              carried, trip, node.captured(), stacked);
}

// Reads an attribute with an entry for each scanned input or stacked output. The entries are 0 by default.
std::vector<int64_t> per_value(const Operation& node, std::string_view name, size_t count) {
  std::vector<int64_t> values = node.integers(name);
  expect(values.empty() || values.size() == count, "'{}' must have {} entries", name, count);
  values.resize(count);
  return values;
}

Exprs scan_axes(const Operation& node) {
  // Opset 8 had a first input of lengths, and a batch axis before the one that is scanned.
  const bool batched = node.opset() < 9;
  if (batched && node.optional(0))
    fail(ErrorCode::kUnsupported, "'sequence_lens' is not supported; export for opset 9 or later");
  const Exprs inputs = node.inputs(batched);
  const int64_t count = node.positive("num_scan_inputs"), carried = std::ssize(inputs) - count;
  expect(carried >= 0, "there are fewer than {} inputs to scan", count);
  // The last entry is the number of the trip, if the body needs it.
  const Step step = [body = body_of_loop(node)](const Exprs& state, const Exprs& entries, const Exprs& captured) {
    const Exprs scanned(entries.begin(), entries.end() - 1);
    return body(builder_of(entries[0]), joined(joined(joined({entries.back()}, state), scanned), captured));
  };
  const int stacked = stacked_outputs(node, carried);

  const Exprs state(inputs.begin(), inputs.begin() + carried);
  Exprs sequences(inputs.begin() + carried, inputs.end());
  const std::vector<int64_t> axes = per_value(node, "scan_input_axes", count);
  const std::vector<int64_t> backward = per_value(node, batched ? "directions" : "scan_input_directions", count);
  for (int i = 0; i < count; ++i) {
    sequences[i] = move_axis(sequences[i], checked_axis(axes[i], sequences[i].rank() - batched) + batched, batched);
    if (backward[i]) sequences[i] = flip(sequences[i], batched);
  }
  const Shape trips = sub_shape(sequences[0].shape(), 0, 1 + batched);
  sequences.push_back(node.captures_trip() ? reshape(node.builder().iota(product(trips)), trips) : Expr());
  if (batched) {
    const Step item = [=](const Exprs&, const Exprs& entries, const Exprs& captured) {
      return scan({entries.begin(), entries.begin() + carried}, {entries.begin() + carried, entries.end()}, captured,
                  stacked, step);
    };
    return scan({}, joined(state, sequences), node.captured(), static_cast<int>(carried) + stacked, item);
  }

  Exprs results = scan(state, sequences, node.captured(), stacked, step);
  const std::vector<int64_t> places = per_value(node, "scan_output_axes", stacked);
  const std::vector<int64_t> reversed = per_value(node, "scan_output_directions", stacked);
  for (int i = 0; i < stacked; ++i) {
    if (places[i] == 0 && !reversed[i]) continue;
    const Body arrange = [place = places[i], flipped = reversed[i]](Builder&, const Exprs& in) {
      return Exprs{move_axis(flipped ? flip(in[0], 0) : in[0], 0, checked_axis(place, in[0].rank()))};
    };
    results[carried + i] = once_ranked(node.builder(), arrange, {results[carried + i]}, 1)[0];
  }
  return results;
}

constexpr Operator kOperators[] = {
    {"If", if_else, "else_branch then_branch"},
    {"Loop", while_loop, "body", Takes::kContainers},
    {"Scan", scan_axes,
     "body directions num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions"},
};

}  // namespace

Family control_operators() { return {"Control flow", "", kOperators}; }

}  // namespace cameo::onnx
