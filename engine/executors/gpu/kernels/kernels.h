#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "../footprint.h"
#include "../gpu.h"

namespace cameo::gpu {

// Wraps a node that cameo offers to the executor. It is valid only during that call from cameo.
class Node : public cameo_node {
 public:
  explicit Node(const cameo_node& node) : cameo_node(node) {}

  std::span<const int64_t> integers(std::string_view name) const;
  std::span<const char* const> texts(std::string_view name) const;
  int64_t integer(std::string_view name) const { return integers(name)[0]; }
  std::string_view text(std::string_view name) const { return texts(name)[0]; }
  float real(std::string_view name) const { return static_cast<float>(attribute(name).floats[0]); }

  // Returns the position of a text attribute among `choices`. Declines the node if it is none of them.
  int choice(std::string_view name, std::initializer_list<std::string_view> choices) const;

  Precision allowed_precision() const;

  // These decline the node if it does not meet the condition.
  void require_floats() const;
  void require_rank_at_most(int rank) const;

 private:
  const cameo_attribute& attribute(std::string_view name) const;
};

// Says how the executor would run a node.
struct Bid {
  std::function<std::unique_ptr<Kernel>(Gpu&)> compile;
  bool takes_strides = false;
  cameo_weights weights = CAMEO_WEIGHTS_AS_SHOWN;
};

// Returns a function that constructs the kernel K from the GPU, the node and any other arguments.
template <typename K, typename... Extra>
auto compile_as(const Node& node, Extra... extra) {
  return [=](Gpu& gpu) -> std::unique_ptr<Kernel> { return std::make_unique<K>(gpu, node, extra...); };
}

// Each of these bids for one op. They throw CAMEO_DECLINED, with the reason, for a node that they do not take.
Bid elementwise(const Node& node);
Bid locate(const Node& node);
Bid iota(const Node& node);
Bid copy(const Node& node);
Bid concat(const Node& node);
Bid gather(const Node& node);
Bid reduce(const Node& node);
Bid top_k(const Node& node);
Bid softmax(const Node& node);
Bid norm(const Node& node);
Bid pool(const Node& node);
Bid conv(const Node& node);
Bid matmul(const Node& node);
Bid linear(const Node& node);
Bid block_matmul(const Node& node);
Bid attention(const Node& node);

// Returns the number of elements in the axes [first, last).
int64_t size_of(const cameo_tensor& tensor, int first, int last);
inline int64_t size_of(const cameo_tensor& tensor) { return size_of(tensor, 0, tensor.rank); }

// As above, for a node's value. Returns nothing if the number is known only when a request runs.
std::optional<int64_t> size_of(const cameo_value& value, int first, int last);

// Returns whether a kernel may move the floats at these addresses four at a time.
template <typename... Pointers>
bool holds_quads(const Pointers*... addresses) {
  return ((reinterpret_cast<uintptr_t>(addresses) % 16 == 0) && ...);
}

inline void* advanced(void* address, int64_t elements, int32_t dtype = CAMEO_FLOAT32) {
  return static_cast<std::byte*>(address) + elements * element_bytes(dtype);
}

}  // namespace cameo::gpu
