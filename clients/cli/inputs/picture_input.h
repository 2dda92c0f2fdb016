#pragma once

#include <string>
#include <string_view>

#include "cameo/model_info.h"
#include "cameo/tensor.h"
#include "clients/cli/options.h"

namespace cameo::cli {

bool is_picture(std::string_view extension);

// Prepares a picture for `port` as the flags say, and otherwise as the model says. If neither says, this throws an
// error that lists the flags to choose from. `model_path` is empty for a model on a server.
Tensor read_picture(std::string_view file, const Port& port, const ModelInfo& info, const std::string& model_path,
                    const InputOptions& options);

}  // namespace cameo::cli
