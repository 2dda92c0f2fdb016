#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "cameo/model.h"
#include "clients/remote_model.h"

// The subcommands, apart from how their flags are spelt. Each prints its result, or throws an Error.
namespace cameo::cli {

struct LoadOptions {
  std::string path;
  int threads = 0;
  ModelOptions model;
};

struct InputOptions {
  std::vector<std::string> sources;  // each as given to -i
  bool random = false;
  std::map<std::string, int64_t> dimensions;
};

struct OutputOptions {
  std::string path;  // if empty, the outputs are printed
  bool json = false;
};

struct RunOptions {
  LoadOptions load;
  InputOptions inputs;
  OutputOptions outputs;
};
void run(const RunOptions& options);

struct InferOptions {
  RemoteOptions remote;
  InputOptions inputs;
  OutputOptions outputs;
};
void infer(const InferOptions& options);

struct BenchOptions {
  LoadOptions load;
  InputOptions inputs;
  double seconds = 3;
  bool profile = false;
  bool json = false;
};
void bench(const BenchOptions& options);

struct CheckOptions {
  LoadOptions load;
  bool json = false;
};
// Returns whether everything will run.
bool check(const CheckOptions& options);

struct InspectOptions {
  LoadOptions load;
  InputOptions inputs;
  bool plan = false;
  bool json = false;
};
void inspect(const InspectOptions& options);

}  // namespace cameo::cli
