#pragma once

#include <unordered_map>

#include "engine/graph/follow.h"
#include "engine/graph/graph.h"
#include "ops/expr.h"

namespace cameo {

// Thrown by whoever builds a graph and cannot go on without the elements of a value that is known only at run time.
// The cure is to defer() the rest of the graph, with that value pinned.
struct NeedsValue {
  Value* value;
};

// Adds ops to a graph. Small constants are folded and arithmetic on sizes is followed as it goes, so neither ever
// becomes a node.
class Builder final : public Emitter {
 public:
  explicit Builder(Graph& graph) : Builder(graph, graph.nodes().end()) {}
  Builder(Graph& graph, Graph::Position before) : graph_(graph), before_(before) {}

  Exprs emit(const Op& op, const Exprs& inputs) override;
  Expr constant(Tensor tensor) override;
  const Type& type_of(const Value& value) const override { return value.type; }
  Symbols& symbols() override { return graph_.symbols(); }

  Expr expr(Value* value) { return {*this, value}; }
  Exprs exprs(const Values& values);
  Expr constant(ConstantPtr constant);

  // Sizes as data: a vector, or with `shape` a tensor of any shape.
  Expr size_values(Shape entries);
  Expr size_values(Shape entries, std::vector<int64_t> shape, DType dtype = DType::kInt64);
  Expr iota(Dim count);

  // Data as sizes: the entries of a small integer tensor. Those that are not followed become late symbols.
  Shape read_sizes(Expr x);

  // The results of an op that can_fold(), as constants.
  Exprs fold(const Op& op, const Values& inputs);

  // The elements of `x`. Throws NeedsValue unless they are known now.
  Tensor read_constant(Expr x);

 private:
  Exprs add(const Op& op, const Values& inputs, Types types);

  Graph& graph_;
  Graph::Position before_;
  std::unordered_map<Value*, Shape> sizes_read_;
};

Values values_of(const Exprs& exprs);

// Whether an op's results can be computed now, from inputs that are all constants.
bool can_fold(const Op& op, const Values& inputs);

}  // namespace cameo
