#pragma once

#include <string_view>
#include <unordered_map>

#include "engine/compiler/onnx/extensions.h"
#include "engine/graph/control.h"

namespace cameo::onnx {

// A Source holds a model's file, with one constant for each of its tensors.
struct Source {
  ModelDef model;
  Extensions extensions;
  std::unordered_map<const StoredTensor*, ConstantPtr> constants;
};

// An Environment holds what a graph needs from its surroundings, other than values. It keeps the source alive, since
// graphs are lowered long after loading.
struct Environment {
  std::shared_ptr<const Source> source;
  bool in_subgraph = false;

  // Inside a function, these are the attributes of the call.
  std::unordered_map<std::string_view, const Attribute*> arguments;
  int deferrals = 0;  // Counts the nested deferrals, each of which takes stack space at run time.

  // Returns the attribute itself, or the argument that it refers to. Returns null if that argument is absent.
  const Attribute* resolve(const Attribute* attribute) const;
};

// Lowers one graph of the file: a main graph, a subgraph or the body of a function.
class Scope {
 public:
  Scope(Builder& builder, Environment environment, const GraphDef& graph)
      : builder_(builder), environment_(std::move(environment)), graph_(graph) {}

  Builder& builder() const { return builder_; }
  const Environment& environment() const { return environment_; }

  // A name hides any earlier value of that name, and must outlive the scope.
  void define(std::string_view name, Expr value) { values_[name] = value; }
  void define_initializers();

  // Returns null for an empty name, and for an input that a function's caller left out.
  Expr find(std::string_view name) const;

  // Lowers the nodes from `first` on, and returns the graph's outputs.
  Exprs lower(size_t first = 0);

 private:
  Exprs lower_node(const NodeDef& node);
  Exprs call_function(const NodeDef& node);
  Exprs defer_from(size_t first, Value* pinned, bool pin_shapes);

  Builder& builder_;
  Environment environment_;
  const GraphDef& graph_;
  std::unordered_map<std::string_view, Expr> values_;
};

}  // namespace cameo::onnx
