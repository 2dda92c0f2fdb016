#pragma once

#include <string>
#include <string_view>

#include "cameo/model_info.h"
#include "cameo/tensor.h"
#include "clients/cli/options.h"

namespace cameo::cli {

bool is_picture(std::string_view extension);

// Prepares a picture for `port` as the flags say, and for the rest as the model does. Where neither says, it throws
// with the flags to choose from. A model on a server has no path.
Tensor read_picture(std::string_view file, const Port& port, const ModelInfo& info, const std::string& model_path,
                    const InputOptions& options);

}  // namespace cameo::cli
