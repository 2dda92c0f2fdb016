// A sequence that is put together in the same graph is taken apart again here, so most never exist in a run.

#include "engine/compiler/onnx/file/syntax.h"
#include "engine/compiler/onnx/operators/scan.h"
#include "engine/compiler/onnx/operators/slicing.h"
#include "engine/compiler/onnx/operators/toolkit.h"
#include "ops/primitives/containers.h"

namespace cameo::onnx {
namespace {

// Each insertion restates the whole sequence, so longer ones are left to the run.
constexpr int64_t kMaxFollowed = 256;

Expr collect(Builder& builder, const Exprs& elements, DType container = DType::kSequence,
             DType element = DType::kUndefined) {
  return builder.emit(Collect{container, element}, elements)[0];
}

std::optional<Exprs> known_elements(Expr container) {
  const Value& value = *container.value();
  if (!value.made_by<Collect>() || std::ssize(value.producer->inputs) > kMaxFollowed) return std::nullopt;
  return builder_of(container).exprs(value.producer->inputs);
}

// If `position` is a constant below `end`, returns it counted from the front of `count` elements.
std::optional<int64_t> known_position(Expr position, int64_t count, int64_t end) {
  const std::optional<double> given = position.value()->scalar();
  if (!given || *given < static_cast<double>(-count) || *given >= static_cast<double>(end)) return std::nullopt;
  return static_cast<int64_t>(*given) + (*given < 0 ? count : 0);
}

Expr element_at(Expr container, Expr position) {
  if (const auto elements = known_elements(container)) {
    if (const auto index = known_position(position, std::ssize(*elements), std::ssize(*elements)))
      return (*elements)[*index];
  }
  return emit(Element{}, {container, position});
}

// Inserts `element` at `position`. If `element` is null, erases the element at that position instead.
Expr splice(Expr sequence, Expr position, Expr element) {
  std::optional<Exprs> elements = known_elements(sequence);
  const int64_t count = elements ? std::ssize(*elements) : 0;
  const std::optional<int64_t> index = known_position(position, count, count + bool(element));
  if (!elements || !index)
    return emit(Splice{}, element ? Exprs{sequence, position, element} : Exprs{sequence, position});
  element ? elements->insert(elements->begin() + *index, element) : elements->erase(elements->begin() + *index);
  return collect(builder_of(sequence), *elements, DType::kSequence, sequence.type().element_dtype);
}

Expr sequence_of(const Operation& node) {
  expect(node[0].dtype() == DType::kSequence, "input 0 must be a sequence");
  return node[0];
}

Expr length_of(Expr sequence) { return builder_of(sequence).size_values({sequence.dim(0)}, {}); }

Expr insert(const Operation& node) {
  return splice(sequence_of(node), node.optional(2) ? as_indices(node.scalar(2)) : length_of(node[0]), node[1]);
}

Expr erase(const Operation& node) {
  return splice(sequence_of(node), node.optional(1) ? as_indices(node.scalar(1)) : node.builder().size_values({-1}, {}),
                {});
}

Expr split_to_sequence(const Operation& node) {
  Builder& builder = node.builder();
  const Expr x = node[0];
  const int axis = node.axis(x.rank(), 0);
  const bool drop_axis = !node.optional(1) && !node.flag("keepdims", true);
  Expr sizes = node.optional(1);
  Shape entries;
  if (!sizes || sizes.rank() == 0) {
    const Dim piece = sizes ? node.size(1) : 1, count = max(ceil_div(x.dim(axis), piece), 0);
    node.symbols().require(is_less(0, piece), "cannot split into pieces of {}", {{piece}});
    const Expr step = builder.size_values({piece}, {});
    sizes = minimum(scalar_size(step, x.dim(axis)) - builder.iota(count) * step, step);
    for (int i = 0; count.constant() && count.highest() <= kMaxFollowed && i < count.highest(); ++i) {
      entries.push_back(i + 1 < count.highest() ? piece : x.dim(axis) - piece * i);
    }
  } else if (node.of_rank(1, 1).dim(0).constant() && sizes.dim(0).highest() <= kMaxFollowed) {
    entries = node.sizes(1);
  }
  if (entries.empty()) return emit(Cut{axis, drop_axis}, {x, as_indices(sizes)});
  Exprs pieces = split(x, axis, entries);
  for (Expr& piece : pieces) piece = drop_axis ? squeeze(piece, axis) : piece;
  return collect(builder, pieces);
}

Expr concat_from_sequence(const Operation& node) {
  const bool new_axis = node.flag("new_axis");
  std::optional<Exprs> parts = known_elements(sequence_of(node));
  if (!parts || parts->empty()) return emit(Join{node.integer("axis"), new_axis}, {node[0]});
  const int axis = node.axis(parts->front().rank() + new_axis);
  for (Expr& part : *parts) part = new_axis ? unsqueeze(part, axis) : part;
  return concat(*parts, axis);
}

Exprs sequence_map(const Operation& node) {
  Builder& builder = node.builder();
  const Body body = body_of_loop(node);
  const int mapped = node.input_count(), count = static_cast<int>(node.attribute("body").graph->outputs.size());
  std::vector<bool> is_sequence;
  for (const Expr input : node.inputs()) {
    is_sequence.push_back(input.dtype() == DType::kSequence);
    if (!is_sequence.back()) continue;
    node.symbols().require(is_equal(input.dim(0), sequence_of(node).dim(0)),
                           "sequences of {} and {} elements cannot be mapped together",
                           {node[0].shape(), input.shape()});
  }
  const Body append = [](Builder&, const Exprs& in) { return Exprs{splice(in[0], length_of(in[0]), in[1])}; };
  const Body trip = [=](Builder& inner, const Exprs& in) {
    Exprs arguments(in.begin() + 2 + count, in.end());
    for (int i = 0; i < mapped; ++i) arguments[i] = is_sequence[i] ? element_at(arguments[i], in[0]) : arguments[i];
    const Exprs results = body(inner, joined({in[0]}, arguments));
    Exprs out{in[1]};
    for (int i = 0; i < count; ++i) out.push_back(once_ranked(inner, append, {in[2 + i], results[i]}, 1)[0]);
    return out;
  };
  return loop(builder, length_of(sequence_of(node)), builder.size_values({1}, {}, DType::kBool),
              Exprs(count, collect(builder, {})), trip, joined(node.inputs(), node.captured()), 0);
}

Expr make_optional(const Operation& node) {
  if (node.optional(0)) return collect(node.builder(), {node[0]}, DType::kOptional);
  const auto& type = node.attribute("type").type;
  return collect(node.builder(), {}, DType::kOptional, type ? type->dtype : DType::kUndefined);
}

// The next two functions treat a value that is not an optional as an optional that is present.
Expr has_element(const Operation& node) {
  const Expr x = node.optional(0);
  return node.builder().size_values({x && x.dtype() == DType::kOptional ? min(x.dim(0), 1) : bool(x)}, {},
                                    DType::kBool);
}

Expr get_element(const Operation& node) {
  return node[0].dtype() == DType::kOptional ? element_at(node[0], node.builder().size_values({0}, {})) : node[0];
}

constexpr Operator kOperators[] = {
    {"ConcatFromSequence", concat_from_sequence, "axis new_axis", Takes::kContainers},
    {"Optional", make_optional, "type", Takes::kContainers},
    {"OptionalGetElement", get_element, "", Takes::kContainers},
    {"OptionalHasElement", has_element, "", Takes::kContainers},
    {"SequenceAt", [](const Operation& node) { return element_at(sequence_of(node), as_indices(node.scalar(1))); }, "",
     Takes::kContainers},
    {"SequenceConstruct", [](const Operation& node) { return collect(node.builder(), node.inputs()); }},
    {"SequenceEmpty",
     [](const Operation& node) {
       return collect(node.builder(), {}, DType::kSequence, node.dtype("dtype", DType::kFloat32));
     },
     "dtype"},
    {"SequenceErase", erase, "", Takes::kContainers},
    {"SequenceInsert", insert, "", Takes::kContainers},
    {"SequenceLength", [](const Operation& node) { return length_of(sequence_of(node)); }, "", Takes::kContainers},
    {"SequenceMap", sequence_map, "body", Takes::kContainers},
    {"SplitToSequence", split_to_sequence, "axis keepdims"},
};

}  // namespace

Family sequence_operators() { return {"Sequences and optionals", "", kOperators}; }

}  // namespace cameo::onnx
