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

// Thrown, like NeedsValue, when a node cannot be lowered until the ranks or the shapes of its inputs are known.
struct NeedsRank {};
struct NeedsShapes {};

// One node of the file, as its lowering sees it. Whatever is missing or of the wrong kind throws an error, to which the
// caller adds the node's name and the types of its inputs.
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
  Expr scalar(int index) const;  // any tensor with one element, as rank 0
  Exprs inputs(int first = 0) const;

  // An input's entries as sizes. They may be bound only in a run, at no great cost.
  Shape sizes(int index) const;
  Dim size(int index) const;
  Shape shape(int index) const;  // none may be negative

  // These give values now. If one is not known, the rest of the graph is compiled for each value that it takes.
  Tensor constant(int index) const;
  std::vector<int64_t> constant_integers(int index) const;
  int64_t constant_integer(int index) const;
  int64_t fixed(const Dim& size_of_an_input) const;

  // Attributes. One that is read without a default is required; lists default to empty.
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

  // A text attribute that must be one of `choices`. The first is the default.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> choices) const;

  // The attribute "axis" as an axis of a tensor of this rank, counted from the front.
  int axis(int rank, std::optional<int64_t> otherwise = {}) const;

  // A list that was an attribute in older opsets and is an input in newer ones.
  std::vector<int64_t> integers(std::string_view name, int index) const;
  Shape sizes(std::string_view name, int index) const;

  // A graph attribute. The body takes the graph's own inputs, and then captured().
  Body subgraph(std::string_view name) const;
  Exprs captured() const;

  // The value of kTrip here; and whether the subgraphs read it, in which case it is the last of captured().
  Expr trip() const;
  bool captures_trip() const;

 private:
  const Attribute* find(std::string_view name) const;

  Scope& scope_;
  const NodeDef& node_;
  Exprs inputs_;
};

// Counts the axes from the front. Throws for one that is out of range, or listed twice.
std::vector<int> checked_axes(const std::vector<int64_t>& axes, int rank);

}  // namespace cameo::onnx
