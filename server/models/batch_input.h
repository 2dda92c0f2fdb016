#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cameo/tensor.h"

namespace cameo::server {

// Describes a config's batch_input: an input that the server makes, to tell the model the shape of a ragged input.
struct BatchInput {
  // These have the order of Triton's BatchInput::Kind.
  enum class Kind {
    kCount,
    kAccumulatedCount,
    kAccumulatedCountWithZero,
    kMaxCountAsShape,
    kItemShape,
    kFlatItemShape
  };

  std::string name;
  std::string source;
  Kind kind = Kind::kCount;
  DType dtype = DType::kUndefined;

  // A model sees each request by itself, so this is the value that Triton gives for a batch of one request.
  Tensor value_for(const std::vector<int64_t>& source_shape, bool has_rows) const;
};

}  // namespace cameo::server
