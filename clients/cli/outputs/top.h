#pragma once

#include <vector>

#include "clients/cli/options.h"

namespace cameo::cli {

// Prints the highest scores along the last axis of each output that has any, with their labels.
void print_top(const ModelInfo& info, const std::vector<Tensor>& values, const OutputOptions& options,
               const std::vector<std::string>& labels);

}  // namespace cameo::cli
