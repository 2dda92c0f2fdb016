#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cameo/model.h"
#include "clients/pictures/preprocessing.h"

// These are the settings of the subcommands, apart from how their flags are spelt.
namespace cameo::cli {

struct LoadOptions {
  std::string path;
  int threads = 0;
  ModelOptions model;
};

enum class Resize { kNone, kStretch, kCrop, kLetterbox };

// Whatever is left empty is for the model to say.
struct PictureOptions {
  std::optional<Resize> resize;
  std::optional<Size> size;
  int64_t short_side = 0;
  std::optional<Filter> filter;
  std::string normalization;  // by name
  std::vector<double> mean;
  std::vector<double> deviation;
  std::optional<bool> is_bgr;
  std::string last_flag;  // of those given, for messages

  bool normalizes() const { return !normalization.empty() || !mean.empty(); }
};

struct InputOptions {
  std::vector<std::string> sources;  // each as given to -i
  bool random = false;
  std::map<std::string, int64_t> dimensions;
  PictureOptions pictures;
};

struct OutputOptions {
  std::string path;  // if empty, the outputs are printed
  bool json = false;
  int top = 0;  // above 0: print this many of the highest scores
  std::string labels_file;
};

struct RemoteOptions {
  std::string address;
  std::string model;
  std::string version;
  double timeout_seconds = 600;
  std::string api_key;
  std::string authority_file;
  std::string certificate_file;
  std::string key_file;
};

struct RunOptions {
  LoadOptions load;
  InputOptions inputs;
  OutputOptions outputs;
};

struct InferOptions {
  RemoteOptions remote;
  InputOptions inputs;
  OutputOptions outputs;
};

struct BenchOptions {
  LoadOptions load;
  InputOptions inputs;
  double seconds = 3;
  bool profile = false;
  std::string trace;     // where to save the profile
  RemoteOptions remote;  // with a model, `load.path` is the server's address
  int concurrency = 1;
  bool json = false;
};

struct CompareOptions {
  LoadOptions load;
  RemoteOptions remote;
  InputOptions inputs;
  double tolerance = 1e-3;
  bool json = false;
};

struct CheckOptions {
  LoadOptions load;
  std::string config_name;
  bool json = false;
};

struct InspectOptions {
  LoadOptions load;
  InputOptions inputs;
  bool plan = false;
  std::string page;  // where to draw the plan
  bool json = false;
};

}  // namespace cameo::cli
