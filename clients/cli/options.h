#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "cameo/model.h"
#include "cameo/model_location.h"

// These structs hold the settings of the subcommands. main.cc defines the flags that fill them in.
namespace cameo::cli {

struct LoadOptions {
  std::string source;  // locate() turns this, which the user gave, into the next two.
  std::string path;
  ModelLocation location;
  int threads = 0;
  ModelOptions model;
};

struct PictureFlags {
  std::map<std::string, std::string> settings;  // PictureOptions reads these.
  std::string last_flag;                        // Messages name this flag, which is the last one that was given.
};

struct TextOptions {
  std::map<std::string, std::vector<std::string>> texts;  // The key is the name of one of the task's inputs.
  std::map<std::string, std::variant<bool, int64_t, double, std::string>> parameters;
};

struct InputOptions {
  std::vector<std::string> sources;  // These are the arguments of -i, as they were given.
  bool random = false;
  std::map<std::string, int64_t> dimensions;
  PictureFlags pictures;
  std::optional<int> sample_rate;  // This is for a sound that is saved, too.
  TextOptions text;
};

struct OutputOptions {
  std::string path;  // If this is empty, the outputs are printed.
  bool json = false;
  int top = 0;  // If this is above 0, this many of the highest scores are printed.
  std::string labels_file;
  std::string drawings;  // Copies of the photos are saved here, with their boxes.
  int sample_rate = 0;   // This is 0 unless the outputs can be saved as sound.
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

// The model's own settings decide whatever is left empty here.
struct GenerationOptions {
  std::optional<std::string> system;
  std::optional<int64_t> max_tokens;
  std::optional<double> temperature;
  std::optional<double> top_p;
  std::optional<int64_t> seed;
  std::vector<std::string> stop;
};

struct RunOptions {
  LoadOptions load;
  InputOptions inputs;
  OutputOptions outputs;
  std::optional<std::string> prompt;
  bool is_raw = false;  // The prompt is continued as it is, without the chat template.
  GenerationOptions generation;
};

struct ChatOptions {
  LoadOptions load;
  GenerationOptions generation;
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
  std::string trace;     // The profile is saved to this file.
  RemoteOptions remote;  // If this names a model, `load.source` is the server's address.
  int concurrency = 1;
  bool json = false;
};

struct CompareOptions {
  LoadOptions load;
  RemoteOptions remote;  // Its address may instead be the path of saved outputs, or be empty for the reference.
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
  std::string page;  // The plan is drawn in this HTML file.
  bool json = false;
};

}  // namespace cameo::cli
