#pragma once

#include <string>
#include <vector>

namespace cameo {

struct NodeInfo {
  std::string name;
  std::string op;
  std::vector<std::string> inputs;  // These include the values that its subgraphs read.
  std::vector<std::string> outputs;
};

// Lists the nodes of a model's main graph, each after those that it reads from. This reads no weights.
std::vector<NodeInfo> read_nodes(const std::string& model_path);

}  // namespace cameo
