// The field numbers are those of onnx.proto.

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "cameo/error.h"
#include "engine/compiler/onnx/file/link.h"
#include "engine/compiler/onnx/file/syntax.h"
#include "engine/compiler/onnx/file/wire.h"
#include "engine/compiler/onnx/file/wrong_format.h"

namespace cameo::onnx {
namespace {

constexpr int kMaxSubgraphDepth = 64;

std::string parse_domain(const Message& message) {
  std::string domain = message.text();
  return domain == "ai.onnx" ? "" : domain;
}

std::vector<Extent> parse_shape(Message message) {
  std::vector<Extent> shape;
  while (const int field = message.next()) {
    if (field != 1) continue;
    Extent& extent = shape.emplace_back();
    Message dim = message.message();
    while (const int part = dim.next()) {
      if (part == 1) extent.size = std::max<int64_t>(dim.integer(), -1);
      if (part == 2) extent.name = dim.text();
    }
  }
  return shape;
}

// Adds this type, and those inside it, to the port.
void parse_type(Message message, Port& port) {
  enum { kTensor = 1, kSequence = 4, kMap = 5, kSparseTensor = 8, kOptional = 9 };
  const auto add = [&](DType dtype) {
    (port.dtype == DType::kUndefined ? port.dtype : port.contents.emplace_back()) = dtype;
  };
  while (const int kind = message.next()) {
    const bool is_tensor = kind == kTensor || kind == kSparseTensor;
    if (!is_tensor && kind != kSequence && kind != kMap && kind != kOptional) continue;
    if (!is_tensor) add(kind == kSequence ? DType::kSequence : kind == kMap ? DType::kMap : DType::kOptional);
    Message type = message.message();
    while (const int field = type.next()) {
      if (field == 1 && (is_tensor || kind == kMap)) {
        if (type.integer() != 0) add(dtype_from_number(type.integer()));
      } else if (field == 2 && is_tensor) {
        port.shape = parse_shape(type.message());
      } else if (field <= 2) {
        parse_type(type.message(), port);
      }
    }
  }
}

Port parse_port(Message message) {
  Port port;
  while (const int field = message.next()) {
    if (field == 1) port.name = message.text();
    if (field == 2) parse_type(message.message(), port);
  }
  return port;
}

Opsets::value_type parse_opset(Message message) {
  Opsets::value_type opset;
  while (const int field = message.next()) {
    if (field == 1) opset.first = parse_domain(message);
    if (field == 2) opset.second = message.integer();
  }
  return opset;
}

std::pair<std::string, std::string> parse_entry(Message message) {
  std::pair<std::string, std::string> entry;
  while (const int field = message.next()) {
    if (field == 1) entry.first = message.text();
    if (field == 2) entry.second = message.text();
  }
  return entry;
}

class Parser {
 public:
  ModelDef parse_model(Message message) {
    bool has_graph = false;
    std::string version;
    while (const int field = message.next()) {
      switch (field) {
        case 1: model_.ir_version = message.integer(); break;
        case 2: model_.producer = model_.notes.producer_name = message.text(); break;
        case 3: version = message.text(); break;
        case 4: model_.notes.domain = message.text(); break;
        case 5: model_.notes.version = message.integer(); break;
        case 6: model_.notes.description = message.text(); break;
        case 7:
          model_.graph = parse_graph(message.message());
          has_graph = true;
          break;
        case 8: model_.opsets.push_back(parse_opset(message.message())); break;
        case 14: model_.metadata.push_back(parse_entry(message.message())); break;
        case 25: model_.functions.push_back(std::make_unique<FunctionDef>(parse_function(message.message()))); break;
        default: break;
      }
    }
    if (!has_graph) throw Error(ErrorCode::kInvalidModel, "it holds no graph, so it is cut off or not an ONNX model");
    if (!version.empty()) model_.producer += " " + version;
    return std::move(model_);
  }

 private:
  GraphDef parse_graph(Message message) {
    // A graph holds nodes, which hold attributes, which hold graphs.
    if (message.depth() / 3 > kMaxSubgraphDepth) {
      throw Error(ErrorCode::kResourceExhausted,
                  fmt::format("its subgraphs are nested deeper than the limit of {}", kMaxSubgraphDepth));
    }
    const bool is_main = message.depth() == 1;
    GraphDef graph;
    while (const int field = message.next()) {
      if (is_main && field == 2) model_.notes.graph_name = message.text();
      if (is_main && field == 10) model_.notes.graph_description = message.text();
      switch (field) {
        case 1: graph.nodes.push_back(parse_node(message.message())); break;
        case 5: graph.initializers.push_back(keep(parse_tensor(message.message()))); break;
        case 11: graph.inputs.push_back(parse_port(message.message())); break;
        case 12: graph.outputs.push_back(parse_port(message.message())); break;
        case 15: graph.initializers.push_back(keep(parse_sparse_tensor(message.message()))); break;
        default: break;
      }
    }
    return graph;
  }

  FunctionDef parse_function(Message message) {
    FunctionDef function;
    while (const int field = message.next()) {
      switch (field) {
        case 1: function.name = message.text(); break;
        case 4: function.body.inputs.push_back({.name = message.text()}); break;
        case 5: function.body.outputs.push_back({.name = message.text()}); break;
        case 7: function.body.nodes.push_back(parse_node(message.message())); break;
        case 9: function.opsets.push_back(parse_opset(message.message())); break;
        case 10: function.domain = parse_domain(message); break;
        case 11: function.defaults.push_back(parse_attribute(message.message())); break;
        case 13: function.overload = message.text(); break;
        default: break;
      }
    }
    return function;
  }

  NodeDef parse_node(Message message) {
    NodeDef node;
    while (const int field = message.next()) {
      switch (field) {
        case 1: node.inputs.push_back(message.text()); break;
        case 2: node.outputs.push_back(message.text()); break;
        case 3: node.name = message.text(); break;
        case 4: node.op = message.text(); break;
        case 5: node.attributes.push_back(parse_attribute(message.message())); break;
        case 7: node.domain = parse_domain(message); break;
        case 8: node.overload = message.text(); break;
        default: break;
      }
    }
    return node;
  }

  Attribute parse_attribute(Message message) {
    enum { kFloat = 1, kInt = 2, kString = 3, kFloats = 6, kStrings = 8 };
    Attribute attribute;
    std::string floats;
    int64_t kind = 0;
    while (const int field = message.next()) {
      switch (field) {
        case 1: attribute.name = message.text(); break;
        case 2:
        case 7: message.append_floats(sizeof(float), floats); break;
        case 3:
        case 8: message.append_integers(attribute.ints); break;
        case 4:
        case 9: attribute.strings.push_back(message.text()); break;
        case 5: attribute.tensor = keep(parse_tensor(message.message())); break;
        case 6: attribute.graph = std::make_shared<GraphDef>(parse_graph(message.message())); break;
        case 14: {
          Port type;
          parse_type(message.message(), type);
          attribute.type = std::make_shared<Port>(std::move(type));
          break;
        }
        case 20: kind = message.integer(); break;
        case 21: attribute.reference = message.text(); break;
        case 22: attribute.tensor = keep(parse_sparse_tensor(message.message())); break;
        default: break;
      }
      attribute.is_list |= field >= 7 && field <= 9;
    }
    attribute.is_list |= kind >= kFloats && kind <= kStrings;
    attribute.floats.resize(floats.size() / sizeof(float));
    std::copy(floats.begin(), floats.end(), reinterpret_cast<char*>(attribute.floats.data()));
    // Writers that use proto3 leave out a value that is zero or empty.
    if (kind == kFloat) attribute.floats.resize(1);
    if (kind == kInt) attribute.ints.resize(1);
    if (kind == kString) attribute.strings.resize(1);
    return attribute;
  }

  std::shared_ptr<StoredTensor> keep(StoredTensor tensor) {
    return model_.tensors.emplace_back(std::make_shared<StoredTensor>(std::move(tensor)));
  }

  ModelDef model_;
};

ModelDef parse_file(const std::string& path, std::shared_ptr<const File> file) {
  WireSource source(std::move(file));
  ModelDef model;
  try {
    model = Parser().parse_model(Message(source));
  } catch (const Error&) {
    refuse_other_format(path, *source.file());
    throw;
  }
  model.path = path;
  link(model);
  return model;
}

}  // namespace

ModelDef read_model(const std::string& path) {
  try {
    refuse_folder(path);
    return parse_file(path, std::make_shared<File>(path));
  } catch (const Error& error) {
    throw error.within(path);
  }
}

ModelDef read_model(std::span<const std::byte> bytes) {
  const std::string name = "the model in memory";
  try {
    ModelDef model = parse_file(name, std::make_shared<File>(bytes));
    model.has_file = false;
    return model;
  } catch (const Error& error) {
    throw error.within(name);
  }
}

}  // namespace cameo::onnx
