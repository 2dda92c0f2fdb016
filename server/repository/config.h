#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "server/models/spec.h"
#include "server/repository/layout.h"

namespace cameo::server {

// Holds a model's config as it was written, and tells what follows from it before any ONNX file is loaded.
class Config {
 public:
  // Reads `json` if it is not empty, or else the model's config file if it has one. Throws if the config asks for
  // something that cameo cannot run.
  Config(ModelSource source, const std::string& json, const std::string& config_name);

  const ModelSource& source() const { return source_; }
  const inference::ModelConfig& message() const { return *message_; }

  // Returns the fields that are set but have no effect.
  std::vector<std::string> ignored() const;

  // Returns the versions that the version policy selects. Throws if there are none.
  std::vector<int64_t> versions() const;

  std::string onnx_file(int64_t version) const;

  // Returns the files of labels, initial states and warm-up data that the config names.
  std::vector<std::string> data_files() const;

  // Returns whether the engine may treat this input as state because of its name alone. That is always allowed without
  // a config. A config allows it only if it has sequence_batching and does not list the input.
  bool may_be_state(const std::string& input) const;

  // Empty unless the model is an ensemble.
  std::vector<EnsembleStep> steps() const;

  // Returns the parameters that say how to prepare photos.
  std::map<std::string, std::string> picture_settings() const;

  // Returns `defaults` with the precision, device and threads that the config sets.
  ModelOptions engine_options(ModelOptions defaults) const;

 private:
  ModelSource source_;
  ConfigPtr message_;
  bool is_empty_ = false;
};

}  // namespace cameo::server
