#pragma once

#include <deque>
#include <list>

#include "engine/graph/constant.h"
#include "ops/op.h"

namespace cameo {

struct Node;

// A Value is an input of the graph, a constant, or an output of a node.
struct Value {
  int id = 0;
  Type type;
  Node* producer = nullptr;
  ConstantPtr constant;
  std::vector<Node*> readers;  // A node is listed once for each of its inputs that is this value.
  bool is_output = false;
  std::vector<int> read_as;  // Says which input of each reader this value is.

  // The value's positions among the graph's outputs are kept, so that a long list of outputs is never searched.
  std::vector<int> returned_as;

  // Returns the op that produces this value if that op is a T, and otherwise null.
  template <typename T>
  const T* made_by() const;
  Value* input(int index) const;  // Returns an input of the value's producer.

  // Returns the node that reads this value, or null if anything else needs the value too.
  Node* only_reader() const;

  // Returns the number that this value holds, if it is a constant with one element.
  std::optional<double> scalar() const;
};

using Values = std::vector<Value*>;

Types types_of(const Values& values);

struct Node {
  Op op;
  Values inputs;
  Values outputs;
  std::string origin;  // Names the part of the user's model that the node came from.
  bool binds_symbols = false;
  bool erased = false;
  std::list<Node>::iterator position;
  // Holds each input's position in that value's `readers`, so that a long list of readers is never searched.
  std::vector<int> places_among_readers;
};

template <typename T>
const T* Value::made_by() const {
  return producer ? producer->op.as<T>() : nullptr;
}

// A Graph holds the ops that the passes rewrite. Its nodes are listed in the order in which they run, and are never
// reordered: a node that binds symbols comes before all that mention them.
class Graph {
 public:
  using Position = std::list<Node>::iterator;

  Graph() = default;
  Graph(const Graph&) = delete;

  std::list<Node>& nodes() { return nodes_; }
  const std::list<Node>& nodes() const { return nodes_; }
  const Values& inputs() const { return inputs_; }
  const Values& outputs() const { return outputs_; }
  Symbols& symbols() { return symbols_; }
  const Symbols& symbols() const { return symbols_; }
  int value_count() const { return static_cast<int>(values_.size()); }

  Value* add_input(Type type);
  Value* add_constant(ConstantPtr constant);
  Node& add_node(Position before, Op op, Values inputs, Types types);
  void set_outputs(Values outputs);

  void set_input(Node& node, int index, Value* value);

  // Makes everything that reads `old` read `replacement` instead.
  void replace(Value* old, Value* replacement);

  // Erases the node if nothing needs it, and then likewise those that fed it. They stay listed until sweep().
  void erase_if_dead(Node& node);

  // Drops every node that nothing needs, and lets go of the constants that nothing reads.
  void sweep();

  std::string to_string() const;

 private:
  Value* add_value(Type type);

  Symbols symbols_;
  std::deque<Value> values_;
  std::list<Node> nodes_;
  Values inputs_;
  Values outputs_;
};

}  // namespace cameo
