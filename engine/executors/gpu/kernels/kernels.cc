#include "kernels.h"

#include <algorithm>

namespace cameo::gpu {

const cameo_attribute& Node::attribute(std::string_view name) const {
  for (const cameo_attribute& candidate : std::span(attributes, attribute_count)) {
    if (candidate.name == name) return candidate;
  }
  fail(CAMEO_FAILED, "{} has no attribute '{}'", op, name);
}

std::span<const int64_t> Node::integers(std::string_view name) const {
  return {attribute(name).ints, attribute(name).count};
}

std::span<const char* const> Node::texts(std::string_view name) const {
  return {attribute(name).texts, attribute(name).count};
}

int Node::choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
  const auto* found = std::ranges::find(choices, text(name));
  if (found == choices.end()) fail(CAMEO_DECLINED, "its {} has no {} '{}'", op, name, text(name));
  return static_cast<int>(found - choices.begin());
}

void Node::require_floats() const {
  if (inputs[0].dtype != CAMEO_FLOAT32) fail(CAMEO_DECLINED, "its {} takes only float32", op);
}

void Node::require_rank_at_most(int rank) const {
  if (outputs[0].rank > rank) fail(CAMEO_DECLINED, "its {} takes a rank of at most {}", op, rank);
}

cameo_size Node::product(std::span<const cameo_size> sizes) const {
  cameo_size result = 1;
  for (const cameo_size factor : sizes) result = size(result, CAMEO_MULTIPLY, factor);
  return result;
}

int64_t size_of(const cameo_tensor& tensor, int first, int last) {
  int64_t count = 1;
  for (int axis = first; axis < last; ++axis) count *= tensor.shape[axis];
  return count;
}

int element_bytes(int32_t dtype) {
  switch (dtype) {
    case CAMEO_BOOL:
    case CAMEO_INT8:
    case CAMEO_UINT8: return 1;
    case CAMEO_INT16:
    case CAMEO_UINT16:
    case CAMEO_FLOAT16:
    case CAMEO_BFLOAT16: return 2;
    case CAMEO_INT64:
    case CAMEO_UINT64:
    case CAMEO_FLOAT64: return 8;
    default: return 4;
  }
}

}  // namespace cameo::gpu
