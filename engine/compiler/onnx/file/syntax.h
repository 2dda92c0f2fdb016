#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cameo/model_info.h"
#include "engine/compiler/onnx/file/stored_tensor.h"

// What an ONNX file says, as plain values. What it means is the importer's business.
namespace cameo::onnx {

// The newest version of the default domain whose meaning is known.
inline constexpr int kNewestOpset = 29;

// The name of a value that no file has: an int64 that differs on each trip of the loops around a node, and is 0 on the
// first. A random operator with a seed reads it, so that the trips do not all draw the same numbers.
inline constexpr std::string_view kTrip = "\377trip";

struct GraphDef;

// A single value is kept as a list of one.
struct Attribute {
  std::string name;
  std::string reference;  // in a function: the caller's attribute that this one stands for
  bool is_list = false;
  std::vector<int64_t> ints;
  std::vector<float> floats;
  std::vector<std::string> strings;
  std::shared_ptr<const StoredTensor> tensor;
  std::shared_ptr<GraphDef> graph;
  std::shared_ptr<const Port> type;
};

struct FunctionDef;

struct NodeDef {
  std::string name;
  std::string domain;  // empty for ONNX's own
  std::string op;
  std::string overload;
  std::vector<std::string> inputs;  // an empty name skips an optional one, here and in `outputs`
  std::vector<std::string> outputs;
  std::vector<Attribute> attributes;

  std::vector<std::string> captures;      // the values that its subgraphs take from the graphs around them
  int64_t opset = 0;                      // the version of its domain
  const FunctionDef* function = nullptr;  // the model's own function of this name, if any

  const Attribute* find(std::string_view attribute) const {
    for (const Attribute& candidate : attributes) {
      if (candidate.name == attribute) return &candidate;
    }
    return nullptr;
  }
};

struct GraphDef {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<std::shared_ptr<const StoredTensor>> initializers;
  std::vector<NodeDef> nodes;  // each after those that it reads from
};

using Opsets = std::vector<std::pair<std::string, int64_t>>;

struct FunctionDef {
  std::string domain;
  std::string name;
  std::string overload;
  Opsets opsets;
  std::vector<Attribute> defaults;
  GraphDef body;
};

struct ModelDef {
  std::string path;
  int64_t ir_version = 0;
  std::string producer;
  std::vector<std::pair<std::string, std::string>> metadata;
  Opsets opsets;
  GraphDef graph;
  std::vector<std::unique_ptr<FunctionDef>> functions;
  std::vector<std::shared_ptr<StoredTensor>> tensors;  // all of them, wherever they stand
};

// Reads all but the large tensors. Every error names the file.
ModelDef read_model(const std::string& path);

// If set, this is told each path before a file is sought there.
using BeforeReading = std::function<void(const std::string& path)>;

// Finds the files that hold external data, and checks that they are long enough. Until then such tensors cannot load.
void locate_external_data(ModelDef& model, const BeforeReading& before_reading);

}  // namespace cameo::onnx
