#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "server/core/inference.h"

namespace cameo::server {

// An input or output as clients see it. In a shape, -1 is any size.
struct TensorSpec {
  enum class Origin {
    kConfig,  // written there, and so enforced
    kFile,    // as the model declares it; the engine checks its shape
    kHidden,  // state, controls and defaults: usable by name, but not listed
  };

  std::string name;
  DType dtype = DType::kUndefined;
  Origin origin = Origin::kFile;
  std::vector<int64_t> shape;
  std::optional<std::vector<int64_t>> model_shape;  // where the model sees another
  bool optional = false;
  std::string feeds;  // for an output that is state, the input that it becomes
  std::vector<std::string> labels;
};

// The contract between a model and its clients.
struct Signature {
  int64_t max_batch_size = 0;  // above 0, the first axis of each listed tensor counts rows
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;

  // Checks the request, gives its inputs the model's shapes, and settles which outputs it gets.
  void accept(Inference& inference) const;

  // Turns one of the model's outputs into the answer that was asked for.
  void present(Tensor tensor, RequestedOutput& output) const;
};

}  // namespace cameo::server
