#pragma once

#include <algorithm>
#include <optional>

#include "cameo/plugin.h"
#include "engine/graph/graph.h"

namespace cameo {

// An op in the words of the plug-in interface. They are fixed for ever, while the op set is free to change.
struct PublicOp {
  struct Attribute {
    std::string name;
    std::vector<int64_t> ints;
    std::vector<double> floats;
    std::vector<std::string> texts;

    auto attributes() const { return std::tie(name, ints, floats, texts); }
  };

  std::string name;
  std::vector<Attribute> settings;
  Shape sizes;
  std::string domain = "cameo";
  int64_t opset = 1;

  // The node's inputs that are left out, by their positions among all that it might have.
  std::vector<int> gaps;

  auto attributes() const { return std::tie(domain, name, opset, settings, gaps); }
  bool leaves_out(size_t input) const { return std::ranges::count(gaps, static_cast<int>(input)) > 0; }
};

// Nothing if the interface has no words for the node's op, or for one of its attributes.
std::optional<PublicOp> public_op(const Node& node);

// A convolution's weights are shown, and held, with their channels last.
bool is_filter(const Node& node, int input);

// A node as the C structs that a plug-in reads, and the sizes that their negative numbers name.
class ShownNode : public cameo_node {
 public:
  // With only the names and attributes. The op must outlive this.
  explicit ShownNode(const PublicOp& shown, cameo_precision allowed = CAMEO_PRECISION_F32);
  ShownNode(const ShownNode&) = delete;

  // `elements` may be empty.
  void add_input(const Type& type, Tensor elements);
  void add_output(const Type& type);

  // For a shape rule, whose requirements go here.
  void collect_requirements(Symbols& symbols) { symbols_ = &symbols; }

  // Throws for a negative number that names nothing, or if a computation has failed.
  Dim size_named(cameo_size size) const;

 private:
  cameo_size name_of(const Dim& size) const;
  cameo_value value_of(const Type& type) const;
  Dim combine(const Dim& a, cameo_arithmetic arithmetic, const Dim& b) const;

  const PublicOp& shown_;
  std::vector<std::vector<const char*>> texts_;
  std::vector<cameo_attribute> attributes_;
  std::vector<cameo_value> inputs_;
  std::vector<cameo_value> outputs_;
  Tensors elements_;
  Symbols* symbols_ = nullptr;
  mutable Shape sizes_;
  mutable std::exception_ptr error_;  // since none may pass through the plug-in
};

inline cameo_tensor show(const View& view) {
  return {static_cast<int32_t>(view.dtype), view.rank(), view.shape.data(), view.strides.data(), view.data};
}

}  // namespace cameo
