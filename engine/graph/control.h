#pragma once

#include <functional>

#include "engine/graph/builder.h"

namespace cameo {

// A Body is a graph that has not been built yet. It is built once for each plan, perhaps long after loading and on any
// thread, so it must own what it uses and change nothing that it shares. An input that a request left out is a null
// Expr.
using Body = std::function<Exprs(Builder&, const Exprs& inputs)>;

// Returns a size for a parameter's type that is not assumed to be equal to any other size.
Dim any_size();

Exprs joined(Exprs first, const Exprs& rest);

// A Parameter says what a body may expect of one input.
struct Parameter {
  Type type;  // Equal Dims among a body's parameters are assumed to be equal sizes.
  // The body sees a pinned input as a constant, and gets a separate plan for each value that the input takes.
  bool pinned = false;
};

struct Subgraph {
  Body body;
  // A ranked parameter without a dtype stands for an input that is left out.
  std::vector<Parameter> parameters;
};

// Returns whether the parameters say enough to build the body before any request.
bool can_build_ahead(const Subgraph& subgraph);

// Adds an input to `graph` for each parameter, with symbols of its own, and builds the body on them. `known` has a
// tensor for each pinned parameter.
void build(const Subgraph& subgraph, Graph& graph, const Tensors& known = {});

// The three ops below are run by the runtime. Add them through the functions that follow.

// The inputs are (condition, arguments...).
struct If {
  static constexpr OpInfo kInfo{"If", OpClass::kControl, kImpure};
  std::shared_ptr<const Subgraph> then;
  std::shared_ptr<const Subgraph> otherwise;
  Types results;

  auto attributes() const { return std::tie(then, otherwise); }
  Types infer(const Types&, Symbols&) const { return results; }
};

// The inputs are (limit, condition, carried..., captured...), and the outputs are (carried..., stacked...).
struct Loop {
  static constexpr OpInfo kInfo{"Loop", OpClass::kControl, kImpure};
  std::shared_ptr<const Subgraph> body;
  int carried;
  Types results;

  auto attributes() const { return std::tie(body, carried); }
  Types infer(const Types&, Symbols&) const { return results; }
};

// Runs a body that is compiled at run time, once its arguments are known.
struct Deferred {
  static constexpr OpInfo kInfo{"Deferred", OpClass::kControl, kImpure};
  std::shared_ptr<const Subgraph> body;
  int results;

  auto attributes() const { return std::tie(body); }
  Types infer(const Types&, Symbols&) const { return Types(results, Type::unranked()); }
};

// In the functions below, each body gets all of `captured`, and captured constants stay constants. Arguments may be
// unranked, and a result is unranked if its rank can vary.

// `condition` has one element. If it is known now, only that branch is built, in place. A branch that cannot be built
// for these shapes is an error only for a request that takes it.
Exprs branch(Builder& builder, Expr condition, const Body& then, const Body& otherwise, const Exprs& captured,
             int results);

// Runs `body` while the condition holds, at most `limit` times. `limit` and `condition` are scalars. The body takes
// (trip, condition, carried..., captured...) and returns (condition, carried..., stacked...).
Exprs loop(Builder& builder, Expr limit, Expr condition, const Exprs& carried, const Body& body, const Exprs& captured,
           int stacked);

// Adds a body that cannot be built until run time, when the ranks of its inputs or the elements of the values in
// `pinned` are known.
Exprs defer(Builder& builder, const Body& body, const Exprs& captured, const Values& pinned, int results);

}  // namespace cameo
