#pragma once

#include <unordered_map>

#include "engine/graph/follow.h"
#include "engine/graph/graph.h"
#include "ops/expr.h"

namespace cameo {

// Code that builds a graph throws this when it needs the elements of a value that is known only at run time. The code
// that catches it should defer() the rest of the graph, with that value pinned.
struct NeedsValue {
  Value* value;
};

// A Builder adds ops to a graph. It folds ops on small constants and does arithmetic on sizes symbolically as it goes,
// so neither ever becomes a node.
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

  // These turn sizes into a tensor, which is a vector unless `shape` is given.
  Expr size_values(Shape entries);
  Expr size_values(Shape entries, std::vector<int64_t> shape, DType dtype = DType::kInt64);
  Expr iota(Dim count);

  // Returns the entries of a small integer tensor as sizes. Entries that are not known symbolically become late
  // symbols, which get their values during a run.
  Shape read_sizes(Expr x);

  // Computes the results of an op as constants. can_fold() must be true for it.
  Exprs fold(const Op& op, const Values& inputs);

  // Returns the elements of `x`. Throws NeedsValue unless they are known now.
  Tensor read_constant(Expr x);

 private:
  Exprs add(const Op& op, const Values& inputs, Types types);

  Graph& graph_;
  Graph::Position before_;
  std::unordered_map<Value*, Shape> sizes_read_;
};

Values values_of(const Exprs& exprs);

// Returns whether an op's results can be computed now, from inputs that are all constants.
bool can_fold(const Op& op, const Values& inputs);

}  // namespace cameo
