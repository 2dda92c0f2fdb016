#include "engine/compiler/onnx/operators/scan.h"

#include <algorithm>

#include "engine/compiler/onnx/operators/toolkit.h"

namespace cameo::onnx {

Body body_of_loop(const Operation& node) {
  return [body = node.subgraph("body"), has_trip = node.captures_trip()](Builder& builder, const Exprs& in) {
    // Multiplying by a large odd factor keeps the trip numbers of nested loops from colliding.
    constexpr int64_t kSpread = 0x1e3779b97f4a7c15;
    Exprs arguments(in.begin() + 1, in.end());
    if (has_trip) arguments.back() = arguments.back() * builder.constant(Tensor::of<int64_t>({}, {kSpread})) + in[0];
    return body(builder, arguments);
  };
}

Exprs once_ranked(Builder& builder, const Body& body, const Exprs& in, int results) {
  const bool ranked = std::all_of(in.begin(), in.end(), [](Expr x) { return x.type().ranked; });
  return ranked ? body(builder, in) : defer(builder, body, in, {}, results);
}

Exprs scan(const Exprs& state, const Exprs& sequences, const Exprs& captured, int stacked, const Step& step) {
  Builder& builder = builder_of(sequences[0]);
  const Dim trips = sequences[0].dim(0);
  for (const Expr sequence : sequences) {
    if (!sequence) continue;
    builder.symbols().require(is_equal(sequence.dim(0), trips), "cannot scan {} together with {}",
                              {sequences[0].shape(), sequence.shape()});
  }

  // A single trip, as in a streaming model, needs no loop.
  if (trips == 1) {
    Exprs entries = sequences;
    for (Expr& entry : entries) entry = entry ? squeeze(entry, 0) : entry;
    Exprs results = step(state, entries, captured);
    expect(results.size() == state.size() + stacked, "the body must have {} outputs", state.size() + stacked);
    const Body stack = [](Builder&, const Exprs& in) { return Exprs{unsqueeze(in[0], 0)}; };
    for (Expr& value : std::span(results).last(stacked)) value = once_ranked(builder, stack, {value}, 1)[0];
    return results;
  }

  Exprs outer = joined(sequences, captured);
  std::vector<bool> given;
  for (const Expr value : outer) given.push_back(bool(value));
  std::erase_if(outer, [](Expr x) { return !x; });
  const auto carried = std::ssize(state), scanned = std::ssize(sequences);
  const Body body = [=](Builder&, const Exprs& in) {
    Exprs entries, others;
    auto next = in.begin() + 2 + carried;
    for (int i = 0; i < std::ssize(given); ++i) {
      const Expr value = given[i] ? *next++ : Expr();
      (i < scanned ? entries : others).push_back(i < scanned && value ? gather(value, in[0], 0) : value);
    }
    return joined({in[1]}, step({in.begin() + 2, in.begin() + 2 + carried}, entries, others));
  };
  return loop(builder, builder.size_values({trips}, {}), builder.size_values({1}, {}, DType::kBool), state, body, outer,
              stacked);
}

}  // namespace cameo::onnx
