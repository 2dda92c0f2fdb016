#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cameo/model_info.h"
#include "engine/compiler/onnx/file/stored_tensor.h"

// These structs hold the contents of an ONNX file as plain values. The importer gives them their meaning.
namespace cameo::onnx {

// This is the newest opset of the default domain that cameo supports.
inline constexpr int kNewestOpset = 29;

// kTrip names a hidden value that is in no file. It is an int64 that differs on each trip (iteration) of the loops
// around a node, and is 0 on the first. A random operator with a seed reads it, so that the trips do not all draw the
// same numbers.
inline constexpr std::string_view kTrip = "\377trip";

struct GraphDef;

// An attribute with a single value keeps it as a list of one.
struct Attribute {
  std::string name;
  std::string reference;  // Inside a function, this names the caller's attribute that supplies the value.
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
  std::string domain;  // This is empty for the default domain.
  std::string op;
  std::string overload;
  std::vector<std::string> inputs;  // Here and in `outputs`, an empty name skips an optional value.
  std::vector<std::string> outputs;
  std::vector<Attribute> attributes;

  // These are the values that the node's subgraphs take from the graphs around them.
  std::vector<std::string> captures;
  int64_t opset = 0;                      // This is the version of the node's domain.
  const FunctionDef* function = nullptr;  // If the node calls a function of the model, this points to it.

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
  std::vector<NodeDef> nodes;  // Each node comes after those that it reads from.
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
  std::string path;  // Without a file, this is only what errors call the model.
  bool has_file = true;
  int64_t ir_version = 0;
  std::string producer;
  ModelNotes notes;
  std::vector<std::pair<std::string, std::string>> metadata;
  Opsets opsets;
  GraphDef graph;
  std::vector<std::unique_ptr<FunctionDef>> functions;
  // Lists every tensor of the file, including those in attributes and subgraphs.
  std::vector<std::shared_ptr<StoredTensor>> tensors;
};

// Reads the model, except for the elements of large tensors. Every error names the file.
ModelDef read_model(const std::string& path);
ModelDef read_model(std::span<const std::byte> bytes);

// If it is set, this callback gets each path before the importer looks for a file there.
using BeforeReading = std::function<void(const std::string& path)>;

// Finds the files that hold external data, and checks that they are long enough. Until then such tensors cannot load.
void locate_external_data(ModelDef& model, const BeforeReading& before_reading);

}  // namespace cameo::onnx
