#include "engine/graph/control.h"

#include <algorithm>
#include <unordered_map>

#include "ops/fail.h"

namespace cameo {
namespace {

// A Closure is a body together with the arguments that it needs at run time. Captured constants are built into it
// instead.
struct Closure {
  Subgraph subgraph;
  Exprs arguments;
};

// The body's first inputs have the `leading` types, and the rest are `captured`.
Closure close_over(const std::string& origin, const Body& body, const Types& leading, const Exprs& captured,
                   const Values& pinned = {}) {
  Closure closure;
  std::vector<ConstantPtr> constants(leading.size());
  for (const Type& type : leading) closure.subgraph.parameters.push_back({type});
  for (const Expr& expr : captured) {
    constants.push_back(expr.value()->constant);
    if (constants.back()) continue;
    const bool is_pinned = std::find(pinned.begin(), pinned.end(), expr.value()) != pinned.end();
    closure.subgraph.parameters.push_back({expr.type(), is_pinned});
    closure.arguments.push_back(expr);
  }
  if (!can_build_ahead(closure.subgraph)) {
    for (const ConstantPtr& constant : constants) {
      if (constant) constant->keep_exact();
    }
  }
  closure.subgraph.body = [body, constants, origin](Builder& builder, const Exprs& arguments) {
    builder.symbols().set_origin(origin);
    Exprs inputs;
    auto argument = arguments.begin();
    for (const ConstantPtr& constant : constants) inputs.push_back(constant ? builder.constant(constant) : *argument++);
    return body(builder, inputs);
  };
  return closure;
}

// Returns the types of a subgraph's results, or nothing if the subgraph cannot be built yet. A size that is neither
// constant nor a size of a parameter becomes any_size().
std::optional<Types> result_types(const Subgraph& subgraph, size_t results) {
  if (!can_build_ahead(subgraph)) return std::nullopt;
  Graph graph;
  try {
    build(subgraph, graph);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kUnsupported) throw;
    return std::nullopt;
  }
  expect(graph.outputs().size() == results, "a subgraph has {} outputs, but must have {}", graph.outputs().size(),
         results);

  std::unordered_map<Dim, Dim, DimHash> outer;
  for (size_t i = 0; i < graph.inputs().size(); ++i) {
    const Shape& shape = graph.inputs()[i]->type.shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) outer[shape[axis]] = subgraph.parameters[i].type.shape[axis];
  }
  // A guard may have picked one of two sizes, and a request that breaks it may give the other.
  const auto& conditions = graph.symbols().conditions();
  if (std::any_of(conditions.begin(), conditions.end(), std::mem_fn(&Condition::is_guard))) outer.clear();

  Types types;
  for (const Value* output : graph.outputs()) {
    for (Dim& size : types.emplace_back(output->type).shape) {
      if (!size.constant()) size = outer.try_emplace(size, any_size()).first->second;
    }
  }
  return types;
}

// A loop builds its body on trial until the carried types settle, and each trial does the same for the loops inside it.
// This class limits the trials so that the cost is not exponential. After the last one, the types are left to run time.
class Trials {
 public:
  Trials() : left_(++depth() <= 3 ? 8 : 1) {}
  Trials(const Trials&) = delete;
  ~Trials() { --depth(); }

  bool allow_another() { return left_-- > 0; }

 private:
  static int& depth() {
    thread_local int loops = 0;
    return loops;
  }

  int left_;
  const PauseScope no_pause_{nullptr};  // Other work on this thread would count these loops as its own.
};

// Returns the most specific type that covers both.
Type either(const Type& a, const Type& b) {
  if (a.dtype != b.dtype) return Type::unranked();
  if (!a.ranked || !b.ranked || a.rank() != b.rank()) return Type::unranked(a.dtype);
  Type type = a;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.shape[axis] != b.shape[axis]) type.shape[axis] = any_size();
  }
  if (a.element_dtype != b.element_dtype) type.element_dtype = DType::kUndefined;
  if (a.element_rank != b.element_rank) type.element_rank = -1;
  return type;
}

Types with_late_sizes(Types types, Symbols& symbols) {
  for (Type& type : types) {
    for (Dim& size : type.shape) size = size == any_size() ? symbols.late() : size;
  }
  return types;
}

std::shared_ptr<const Subgraph> share(Closure& closure) {
  return std::make_shared<const Subgraph>(std::move(closure.subgraph));
}

}  // namespace

Exprs joined(Exprs first, const Exprs& rest) {
  first.insert(first.end(), rest.begin(), rest.end());
  return first;
}

Dim any_size() { return Dim::symbol(-1, 0, 0, 1); }

bool can_build_ahead(const Subgraph& subgraph) {
  return std::all_of(subgraph.parameters.begin(), subgraph.parameters.end(),
                     [](const Parameter& parameter) { return parameter.type.ranked && !parameter.pinned; });
}

void build(const Subgraph& subgraph, Graph& graph, const Tensors& known) {
  Builder builder(graph);
  std::unordered_map<Dim, Dim, DimHash> inner;
  Exprs inputs;
  for (const Parameter& parameter : subgraph.parameters) {
    Type type = parameter.type;
    for (Dim& size : type.shape) {
      if (size.constant()) continue;
      const auto [entry, is_new] = inner.try_emplace(size);
      if (is_new || size == any_size()) entry->second = graph.symbols().input();
      size = entry->second;
    }
    const Expr input = builder.expr(graph.add_input(type));
    inputs.push_back(type.dtype == DType::kUndefined ? Expr()
                     : parameter.pinned              ? builder.constant(known[inputs.size()])
                                                     : input);
  }
  graph.set_outputs(values_of(subgraph.body(builder, inputs)));
}

Exprs branch(Builder& builder, Expr condition, const Body& then, const Body& otherwise, const Exprs& captured,
             int results) {
  if (const std::optional<double> known = condition.value()->scalar()) {
    Exprs outputs = (*known != 0 ? then : otherwise)(builder, captured);
    expect(outputs.size() == results, "a branch has {} outputs, but must have {}", outputs.size(), results);
    return outputs;
  }
  Closure first = close_over(builder.symbols().origin(), then, {}, captured),
          second = close_over(builder.symbols().origin(), otherwise, {}, captured);
  const std::optional<Types> a = result_types(first.subgraph, results), b = result_types(second.subgraph, results);
  Types types(results, Type::unranked());
  for (int i = 0; i < results && (a || b); ++i) types[i] = either((a ? *a : *b)[i], (b ? *b : *a)[i]);
  return builder.emit(If{share(first), share(second), with_late_sizes(types, builder.symbols())},
                      joined({condition}, first.arguments));
}

Exprs loop(Builder& builder, Expr limit, Expr condition, const Exprs& carried, const Body& body, const Exprs& captured,
           int stacked) {
  Types leading{{DType::kInt64}, {DType::kBool}};
  for (const Expr& value : carried) leading.push_back(value.type());

  // What is known of the carried values can only shrink from one trip to the next, so this loop ends.
  Closure closure;
  std::optional<Types> results;
  Trials trials;
  for (Types tried; tried != leading;) {
    tried = leading;
    closure = close_over(builder.symbols().origin(), body, leading, captured);
    results = trials.allow_another() ? result_types(closure.subgraph, 1 + carried.size() + stacked) : std::nullopt;
    for (size_t i = 0; i < carried.size(); ++i) {
      leading[2 + i] = results ? either(leading[2 + i], (*results)[1 + i]) : Type::unranked();
    }
  }

  Types types(leading.begin() + 2, leading.end());
  for (int i = 0; i < stacked; ++i) {
    Type& type = types.emplace_back(results ? (*results)[1 + carried.size() + i] : Type::unranked());
    expect(!is_container(type.dtype), "a scan output must be a tensor, not {}", name_of(type.dtype));
    if (type.ranked) type.shape.insert(type.shape.begin(), any_size());
  }
  return builder.emit(Loop{share(closure), static_cast<int>(carried.size()), with_late_sizes(types, builder.symbols())},
                      joined(joined({limit, condition}, carried), closure.arguments));
}

Exprs defer(Builder& builder, const Body& body, const Exprs& captured, const Values& pinned, int results) {
  Closure closure = close_over(builder.symbols().origin(), body, {}, captured, pinned);
  return builder.emit(Deferred{share(closure), results}, closure.arguments);
}

}  // namespace cameo
