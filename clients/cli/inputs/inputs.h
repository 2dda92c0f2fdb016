#pragma once

#include <string>
#include <vector>

#include "cameo/model.h"
#include "clients/cli/options.h"

namespace cameo::cli {

// Holds an argument of the form [NAME=]PATH.
struct Source {
  std::string name;  // This is empty if the argument has none.
  std::string path;
};

Source parse_source(const std::string& argument);

// Reads the files given to -i, converts their types where that is safe and says so, and with --random makes up the
// missing inputs. The model checks names and shapes later. `model_path` is empty for a model on a server.
std::vector<NamedTensor> gather_inputs(const ModelInfo& info, const std::string& model_path,
                                       const InputOptions& options);

// Returns the shape of each input that has no default: the shape in its file, or else the one that --random would use.
std::vector<std::vector<int64_t>> gather_shapes(const ModelInfo& info, const std::string& model_path,
                                                const InputOptions& options);

// Reads outputs as -o saves them, in .npz, .npy, .json or a folder, and converts their types where that is safe.
std::vector<NamedTensor> read_saved_outputs(const std::string& path, const std::vector<Port>& ports);

// Throws if saving to `output`, a file or a folder, would overwrite the model or an input file.
void refuse_overwriting_input(const std::string& output, const std::string& model_path, const InputOptions& options);

// Returns text such as "model.onnx with a.npy, b.npy", to start an error that the model or the inputs could have
// caused.
std::string describe_run(const std::string& model, const InputOptions& options);

}  // namespace cameo::cli
