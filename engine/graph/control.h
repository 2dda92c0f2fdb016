#pragma once

#include <functional>

#include "engine/graph/builder.h"

namespace cameo {

// A graph that has not been built yet. It is built once for each plan, perhaps long after loading and on any thread,
// so it must own what it uses and change nothing that it shares. An input that a request left out is a null Expr.
using Body = std::function<Exprs(Builder&, const Exprs& inputs)>;

// In a parameter's type, a size that is not assumed to be equal to any other.
Dim any_size();

Exprs joined(Exprs first, const Exprs& rest);

// What a body may expect of one input.
struct Parameter {
  Type type;            // equal Dims among a body's parameters are assumed to be equal sizes
  bool pinned = false;  // its elements are constants to the body, with a plan for each value that they take
};

struct Subgraph {
  Body body;
  std::vector<Parameter> parameters;  // a parameter of no dtype that is ranked is expected to be left out
};

// Whether the parameters say enough to build the body before any request.
bool can_build_ahead(const Subgraph& subgraph);

// Adds an input to `graph` for each parameter, with symbols of its own, and builds the body on them. `known` has a
// tensor for each pinned parameter.
void build(const Subgraph& subgraph, Graph& graph, const Tensors& known = {});

// The three ops below are run by the runtime. Add them through the functions that follow.

// (condition, arguments...)
struct If {
  static constexpr OpInfo kInfo{"If", OpClass::kControl, kImpure};
  std::shared_ptr<const Subgraph> then;
  std::shared_ptr<const Subgraph> otherwise;
  Types results;

  auto attributes() const { return std::tie(then, otherwise); }
  Types infer(const Types&, Symbols&) const { return results; }
};

// (limit, condition, carried..., captured...) to (carried..., stacked...)
struct Loop {
  static constexpr OpInfo kInfo{"Loop", OpClass::kControl, kImpure};
  std::shared_ptr<const Subgraph> body;
  int carried;
  Types results;

  auto attributes() const { return std::tie(body, carried); }
  Types infer(const Types&, Symbols&) const { return results; }
};

// A body that is compiled when its arguments are known.
struct Deferred {
  static constexpr OpInfo kInfo{"Deferred", OpClass::kControl, kImpure};
  std::shared_ptr<const Subgraph> body;
  int results;

  auto attributes() const { return std::tie(body); }
  Types infer(const Types&, Symbols&) const { return Types(results, Type::unranked()); }
};

// Each body gets all of `captured`, in which constants stay constants. Arguments may be unranked, and results are
// unranked where no one rank fits.

// `condition` has one element. If it is known now, only that branch is built, in place. A branch that cannot be built
// for these shapes is an error only for a request that takes it.
Exprs branch(Builder& builder, Expr condition, const Body& then, const Body& otherwise, const Exprs& captured,
             int results);

// Runs `body`, (trip, condition, carried..., captured...) to (condition, carried..., stacked...), while the condition
// holds, at most `limit` times. Both are scalars.
Exprs loop(Builder& builder, Expr limit, Expr condition, const Exprs& carried, const Body& body, const Exprs& captured,
           int stacked);

// For what cannot be built until a rank, or the elements of the values in `pinned`, are known.
Exprs defer(Builder& builder, const Body& body, const Exprs& captured, const Values& pinned, int results);

}  // namespace cameo
