#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "server/models/batch_input.h"
#include "server/models/named_list.h"
#include "server/request/inference.h"

namespace cameo::server {

// An input or output as clients see it. In a shape, -1 is any size.
struct TensorSpec {
  enum class Origin {
    kConfig,  // written there, and so enforced
    kFile,    // as the model declares it; the engine checks its shape
    kHidden,  // state, controls and defaults: usable by name, but not listed
  };

  // How the model takes an input.
  enum class Form {
    kPlain,
    kUnranked,  // The model declares no shape, so `shape` says nothing.
    kScalar,    // The model takes one value for all rows.
    kRagged,    // The model takes all elements along one axis.
  };

  std::string name;
  DType dtype = DType::kUndefined;
  Origin origin = Origin::kFile;
  std::vector<int64_t> shape;
  std::optional<std::vector<int64_t>> model_shape;  // where the model sees another
  Form form = Form::kPlain;
  bool optional = false;
  std::string feeds;        // for an output that is state, the input that it becomes
  std::string shaped_like;  // A batch_output takes its open sizes from this input.
  Labels labels;
};

using TensorSpecs = NamedList<TensorSpec>;

// The contract between a model and its clients.
struct ModelSignature {
  int64_t max_batch_size = 0;  // above 0, the first axis of each listed tensor counts rows
  TensorSpecs inputs;
  TensorSpecs outputs;
  std::vector<BatchInput> batch_inputs;

  // Checks the request, gives its inputs the model's shapes, and settles which outputs it gets.
  void accept(Inference& inference) const;

  // Turns each of the model's outputs into the answer that was asked for.
  void present(Inference& inference) const;
};

}  // namespace cameo::server
