#include "engine/compiler/onnx/scope.h"

#include <algorithm>
#include <unordered_set>

#include "engine/compiler/onnx/operator_table.h"

namespace cameo::onnx {
namespace {

std::string label_of(const NodeDef& node) {
  return fmt::format("{} node '{}'", node.op, node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name);
}

}  // namespace

const Attribute* Environment::resolve(const Attribute* attribute) const {
  if (!attribute || attribute->reference.empty()) return attribute;
  const auto found = arguments.find(attribute->reference);
  return found == arguments.end() ? nullptr : found->second;
}

void Scope::define_initializers() {
  for (const auto& tensor : graph_.initializers) {
    define(tensor->name, builder_.constant(environment_.source->constants.at(tensor.get())));
  }
}

Expr Scope::find(std::string_view name) const {
  const auto found = values_.find(name);
  if (found == values_.end() && name == kTrip) return builder_.size_values({0}, {});
  return name.empty() || found == values_.end() ? Expr() : found->second;
}

Exprs Scope::lower(size_t first) {
  for (size_t i = first; i < graph_.nodes.size(); ++i) {
    const NodeDef& node = graph_.nodes[i];
    checkpoint(1000);
    builder_.symbols().set_origin(label_of(node));
    try {
      const Exprs results = node.function ? call_function(node) : lower_node(node);
      for (size_t k = 0; k < node.outputs.size(); ++k) {
        if (node.outputs[k].empty()) continue;
        expect(k < results.size() && results[k], "it has no output {}, but the model asks for one named '{}'", k,
               node.outputs[k]);
        define(node.outputs[k], results[k]);
      }
    } catch (const NeedsRank&) {
      return defer_from(i, nullptr, false);
    } catch (const NeedsShapes&) {
      return defer_from(i, nullptr, true);
    } catch (const NeedsValue& needed) {
      return defer_from(i, needed.value, false);
    } catch (const Error& error) {
      std::string types;
      for (const std::string& name : node.inputs) {
        types += (types.empty() ? " on " : ", ") + (find(name) ? to_string(find(name).type()) : "none");
      }
      throw error.within(label_of(node) + types);
    }
  }
  Exprs outputs;
  for (const Port& output : graph_.outputs) {
    outputs.push_back(find(output.name));
    expect(bool(outputs.back()), "the output '{}' has no value", output.name);
  }
  return outputs;
}

Exprs Scope::lower_node(const NodeDef& node) {
  const Operator* op = find_operator(node);
  const Takes takes = op ? op->takes : Takes::kTensors;
  Exprs inputs;
  for (const std::string& name : node.inputs) {
    const Expr input = inputs.emplace_back(find(name));
    if (!input || takes == Takes::kAnything) continue;
    if (!input.type().ranked) throw NeedsRank{};
    expect(takes == Takes::kContainers || !is_container(input.dtype()), "'{}' must be a tensor", name);
  }
  Operation operation(*this, node, std::move(inputs));
  return op ? op->lower(operation) : environment_.source->extensions.lower_custom(node, operation);
}

// Functions are inlined.
Exprs Scope::call_function(const NodeDef& node) {
  const FunctionDef& function = *node.function;
  Environment environment{environment_.source, environment_.in_subgraph, {}, environment_.deferrals};
  for (const Attribute& attribute : function.defaults) environment.arguments[attribute.name] = &attribute;
  for (const Attribute& attribute : node.attributes) {
    if (const Attribute* given = environment_.resolve(&attribute)) environment.arguments[attribute.name] = given;
  }
  expect(node.inputs.size() <= function.body.inputs.size(), "the function takes only {} inputs",
         function.body.inputs.size());
  Scope body(builder_, std::move(environment), function.body);
  for (size_t i = 0; i < node.inputs.size(); ++i) body.define(function.body.inputs[i].name, find(node.inputs[i]));
  if (values_.contains(kTrip)) body.define(kTrip, find(kTrip));
  return body.lower();
}

// Defers the lowering of the nodes from `first` on to run time. By then the ranks of their operands are known, and so
// are the elements of `pinned` or, with `pin_shapes`, the shapes of the first node's inputs.
Exprs Scope::defer_from(size_t first, Value* pinned, bool pin_shapes) {
  constexpr int kMaxDeferrals = 512;
  if (++environment_.deferrals > kMaxDeferrals) {
    fail(ErrorCode::kResourceExhausted, "its nodes wait for a rank or a value past the limit of {} times",
         kMaxDeferrals);
  }
  std::vector<std::string_view> names;
  std::unordered_set<std::string_view> seen;
  Exprs captured;
  const auto capture = [&](std::string_view name) {
    checkpoint(100);
    if (!find(name) || !seen.insert(name).second) return;
    names.push_back(name);
    captured.push_back(find(name));
  };
  for (const std::string& name : graph_.nodes[first].inputs) capture(name);
  const size_t shaped = pin_shapes ? names.size() : 0;
  for (size_t i = first; i < graph_.nodes.size(); ++i) {
    for (const std::string& name : graph_.nodes[i].inputs) capture(name);
    for (const std::string& name : graph_.nodes[i].captures) capture(name);
  }
  for (const Port& output : graph_.outputs) capture(output.name);
  if (values_.contains(kTrip)) capture(kTrip);

  Values pins;
  if (pinned) pins.push_back(pinned);
  for (size_t i = 0; i < shaped; ++i)
    pins.push_back(captured.emplace_back(builder_.size_values(captured[i].shape())).value());

  const Body rest = [environment = environment_, &graph = graph_, first, names, shaped](Builder& builder,
                                                                                        const Exprs& in) {
    Scope scope(builder, environment, graph);
    for (size_t i = 0; i < names.size(); ++i) {
      scope.define(names[i], i < shaped ? reshape(in[i], builder.read_sizes(in[names.size() + i])) : in[i]);
    }
    return scope.lower(first);
  };
  return defer(builder_, rest, captured, pins, static_cast<int>(graph_.outputs.size()));
}

}  // namespace cameo::onnx
