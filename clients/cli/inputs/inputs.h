#pragma once

#include <string>
#include <vector>

#include "cameo/model.h"
#include "clients/cli/options.h"

namespace cameo::cli {

// Reads the sources, converts types where that is safe and says so, and with --random makes up what is missing.
// Checking names and shapes is left to the model. One on a server has no path.
std::vector<NamedTensor> gather_inputs(const ModelInfo& info, const std::string& model_path,
                                       const InputOptions& options);

// The shape of each input that has no default: as in the sources, or else as --random would make it.
std::vector<std::vector<int64_t>> gather_shapes(const ModelInfo& info, const std::string& model_path,
                                                const InputOptions& options);

// Throws if saving to `output`, a file or a folder, would overwrite the model or a source.
void require_spared(const std::string& output, const std::string& model_path, const InputOptions& options);

// "model.onnx with a.npy, b.npy": the place of an error that either could have caused.
std::string describe_run(const std::string& model, const InputOptions& options);

}  // namespace cameo::cli
