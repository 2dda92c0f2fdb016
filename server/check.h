#pragma once

#include <string>
#include <vector>

#include "cameo/model.h"

namespace cameo::server {

struct ModelCheck {
  std::string name;
  std::string problem;  // This is empty if the model will be served.
  std::vector<std::string> warnings;
};

// Returns whether `path` is a folder with a model that `cameo serve` would find.
bool is_repository(const std::string& path);

// Loads each model as the server would, one at a time.
std::vector<ModelCheck> check_repository(Engine& engine, const std::string& path, const ModelOptions& options,
                                         const std::string& config_name);

}  // namespace cameo::server
