#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cameo/dtype.h"

namespace cameo {

// One axis as the file declares it.
struct Extent {
  int64_t size = -1;  // -1: any
  std::string name;   // may be empty
};

// An input or output as the file declares it. The shapes of outputs are only hints.
struct Port {
  std::string name;
  DType dtype = DType::kUndefined;

  // For a container, the types inside it, outermost first: {kFloat32} in a sequence of floats, {kSequence, kFloat32} in
  // an optional one, {key, value} in a map.
  std::vector<DType> contents;

  // Of the innermost tensor; none when even the rank is open.
  std::optional<std::vector<Extent>> shape;

  // An input with an initializer may be left out.
  bool has_default = false;

  // Names for the entries of an output's last axis. A ZipMap output arrives as a tensor with its keys here.
  std::vector<std::string> labels;
  DType label_dtype = DType::kString;  // kInt64 when the labels are numbers, written in decimal
};

struct OperatorCount {
  std::string domain;  // empty for ONNX's own
  std::string name;
  int64_t opset = 0;
  int64_t count = 0;  // subgraphs included
  bool supported = true;
};

struct ModelInfo {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::string producer;
  int64_t ir_version = 0;
  std::vector<std::pair<std::string, std::string>> metadata;
  std::vector<OperatorCount> operators;
  int64_t weight_bytes = 0;
};

// Reads what a model says of itself, without its weights. Works for a model that cameo cannot run.
ModelInfo read_model_info(const std::string& path);

}  // namespace cameo
