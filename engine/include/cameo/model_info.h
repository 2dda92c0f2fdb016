#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cameo/dtype.h"

namespace cameo {

// Describes one axis as the file declares it.
struct Extent {
  int64_t size = -1;  // This is -1 if any size is allowed.
  std::string name;   // This is the axis's symbolic name, or empty if it has none.
};

// Describes an input or output as the file declares it. The shapes of outputs are only hints.
struct Port {
  std::string name;
  DType dtype = DType::kUndefined;

  // For a container, this lists the types inside it, outermost first. It is {kFloat32} for a sequence of floats,
  // {kSequence, kFloat32} for an optional sequence of floats, and {key, value} for a map.
  std::vector<DType> contents;

  // This is the shape of the tensor, or of the innermost tensor of a container. It is absent if the file does not
  // declare a rank.
  std::optional<std::vector<Extent>> shape;

  // An input with an initializer may be left out.
  bool has_default = false;

  // These name the entries of an output's last axis. A ZipMap output arrives as a tensor, and its keys are here.
  std::vector<std::string> labels;
  DType label_dtype = DType::kString;  // This is kInt64 if the labels are numbers, written in decimal.
};

// Counts the nodes that use one operator.
struct OperatorCount {
  std::string domain;  // This is empty for ONNX's own operators.
  std::string name;
  int64_t opset = 0;
  int64_t count = 0;  // This includes the nodes in subgraphs.
  bool supported = true;
};

// Holds what a file says about itself. None of it bears on a run.
struct ModelNotes {
  std::string producer_name;
  std::string domain;
  int64_t version = 0;
  std::string description;
  std::string graph_name;
  std::string graph_description;
};

struct ModelInfo {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::string producer;  // This is the name of the program that wrote the file, and its version.
  int64_t ir_version = 0;
  std::vector<std::pair<std::string, std::string>> metadata;
  std::vector<OperatorCount> operators;
  int64_t weight_bytes = 0;
  ModelNotes notes;
};

// Reads a model's description without its weights. This works even for a model that cameo cannot run.
ModelInfo read_model_info(const std::string& path);

}  // namespace cameo
