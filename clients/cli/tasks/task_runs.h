#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "cameo/pipeline.h"
#include "clients/cli/options.h"

// Every command that gives work to a model's task needs these.
namespace cameo::cli {

// Shows the progress of the load, and prints its warnings.
std::unique_ptr<const Pipeline> load_pipeline(Engine& engine, const LoadOptions& options,
                                              const TaskSettings& settings = {});

// Returns the parameters that -p and its kin have set.
Parameters parameters_of(const InputOptions& options);

// Returns the name of the input through which the model's task takes files, such as "image", or else an empty string.
// This reads no weights.
std::string file_input_of(const LoadOptions& options);

// Reads a file as that input of a task. An error names the file.
NamedTensor read_file_input(std::string_view input, const std::string& path);

}  // namespace cameo::cli
