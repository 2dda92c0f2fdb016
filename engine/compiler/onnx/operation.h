#pragma once

#include <initializer_list>
#include <string_view>

#include "engine/graph/control.h"
#include "ops/fail.h"

namespace cameo::onnx {

class Scope;
struct Extensions;
struct Attribute;
struct GraphDef;
struct NodeDef;

// Like NeedsValue, these are thrown when a node cannot be lowered until the ranks or the shapes of its inputs are
// known.
struct NeedsRank {};
struct NeedsShapes {};

// An Operation is one node of the file, as its lowering sees it. Reading an input or attribute that is missing or of
// the wrong kind throws an error, to which the caller adds the node's name and the types of its inputs.
class Operation {
 public:
  Operation(Scope& scope, const NodeDef& node, Exprs inputs) : scope_(scope), node_(node), inputs_(std::move(inputs)) {}

  const std::string& op() const;
  int64_t opset() const;
  Builder& builder() const;
  Symbols& symbols() const { return builder().symbols(); }

  bool in_subgraph() const;
  const Extensions& extensions() const;
  int output_count() const;
  bool wants(int output) const;

  // Inputs.
  int input_count() const { return static_cast<int>(inputs_.size()); }
  Expr operator[](int index) const;
  Expr optional(int index) const { return index < input_count() ? inputs_[index] : Expr(); }
  Expr of_rank(int index, int rank) const;
  Expr of_rank_at_least(int index, int rank) const;
  Expr scalar(int index) const;  // Accepts any tensor with one element, and returns it with rank 0.
  Exprs inputs(int first = 0) const;

  // These return an input's entries as sizes. Entries that are not known until run time become symbols, which costs
  // little.
  Shape sizes(int index) const;
  Dim size(int index) const;
  Shape shape(int index) const;  // This also requires that no size is negative.

  // These return values at compile time. If a value is not known yet, the rest of the graph is deferred, and compiled
  // once for each value that occurs at run time.
  Tensor constant(int index) const;
  std::vector<int64_t> constant_integers(int index) const;
  int64_t constant_integer(int index) const;
  int64_t fixed(const Dim& size_of_an_input) const;

  // These read attributes. An attribute that is read without a default is required, but lists default to empty.
  bool has(std::string_view name) const { return find(name) != nullptr; }
  int64_t integer(std::string_view name, std::optional<int64_t> otherwise = {}) const;
  int64_t positive(std::string_view name, std::optional<int64_t> otherwise = {}) const;
  bool flag(std::string_view name, bool otherwise = false) const { return integer(name, otherwise) != 0; }
  double real(std::string_view name, std::optional<float> otherwise = {}) const;
  std::string_view text(std::string_view name, std::optional<std::string_view> otherwise = {}) const;
  DType dtype(std::string_view name, std::optional<DType> otherwise = {}) const;
  Expr tensor(std::string_view name) const;
  const std::vector<int64_t>& integers(std::string_view name) const;
  const std::vector<float>& reals(std::string_view name) const;
  const std::vector<std::string>& texts(std::string_view name) const;
  const Attribute& attribute(std::string_view name) const;

  // Returns a text attribute that must be one of `choices`. The first is the default.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> choices) const;

  // Returns the attribute "axis" as an axis of a tensor of this rank, counted from the front.
  int axis(int rank, std::optional<int64_t> otherwise = {}) const;

  // These read a list that was an attribute in older opsets and is an input in newer ones.
  std::vector<int64_t> integers(std::string_view name, int index) const;
  Shape sizes(std::string_view name, int index) const;

  // Returns a graph attribute as a body, which takes the graph's own inputs and then the values of captured().
  Body subgraph(std::string_view name) const;
  Exprs captured() const;

  // trip() returns the value of kTrip at this node. captures_trip() returns whether the node's subgraphs read that
  // value, in which case it is the last of captured().
  Expr trip() const;
  bool captures_trip() const;

 private:
  const Attribute* find(std::string_view name) const;

  Scope& scope_;
  const NodeDef& node_;
  Exprs inputs_;
};

// Returns the axes counted from the front. Throws if one is out of range or is listed twice.
std::vector<int> checked_axes(const std::vector<int64_t>& axes, int rank);

}  // namespace cameo::onnx
