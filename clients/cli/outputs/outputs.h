#pragma once

#include <vector>

#include "cameo/model.h"
#include "clients/cli/options.h"

namespace cameo::cli {

// Throws unless -o names a folder, or a file in a format that cameo writes.
void check_output_name(const std::string& path);

// Throws if a flag for photos or tables has been given with other inputs.
void refuse_unused_flags(const OutputOptions& options);

// Writes the values, one for each port, to a file or a folder, or prints them. `labels` are the model's own, for --top.
void deliver_outputs(const ModelInfo& info, const std::vector<Tensor>& values, const OutputOptions& options,
                     const std::vector<std::string>& labels = {});

// Returns the first few elements of a value, as a terminal shows them.
std::string first_elements(const Tensor& value, const Port& port);

}  // namespace cameo::cli
