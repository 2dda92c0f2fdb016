#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "server/models/batch_input.h"
#include "server/models/named_list.h"
#include "server/request/inference.h"

namespace cameo::server {

// Describes an input or an output as clients see it. In a shape, -1 stands for any size.
struct TensorSpec {
  enum class Origin {
    kConfig,  // The config gives the shape, so the server enforces it.
    kFile,    // The ONNX file gives the shape, and the engine checks it.
    kHidden,  // The tensor is state, a control or an input with a default. Clients may name it, but it is not listed.
  };

  // The form says how the model takes an input.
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
  std::optional<std::vector<int64_t>> model_shape;  // This is the config's reshape: the shape that the model sees.
  Form form = Form::kPlain;
  bool optional = false;
  std::string feeds;        // If this output is state, it becomes the input of this name at the next step.
  std::string shaped_like;  // A batch_output takes its open sizes from this input.
  Labels labels;
};

using TensorSpecs = NamedList<TensorSpec>;

// Describes the inputs and outputs that a model offers its clients, and converts between those and the model's own.
struct ModelSignature {
  int64_t max_batch_size = 0;  // If this is above 0, the first axis of each listed tensor is the batch axis.
  TensorSpecs inputs;
  TensorSpecs outputs;
  std::vector<BatchInput> batch_inputs;

  // Checks the request, gives its inputs the model's shapes, and settles which outputs it gets.
  void accept(Inference& inference) const;

  // Turns each of the model's outputs into the answer that was asked for.
  void present(Inference& inference) const;
};

}  // namespace cameo::server
