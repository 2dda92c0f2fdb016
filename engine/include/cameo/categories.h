#pragma once

#include <set>
#include <string>
#include <vector>

namespace cameo {

// Lists the texts that a model's encoders know, and the inputs that reach those encoders unchanged.
struct Categories {
  std::vector<std::string> inputs;
  std::set<std::string> texts;
};

// Inputs that the graph joins before it encodes them share one entry.
std::vector<Categories> read_categories(const std::string& model_path);

}  // namespace cameo
