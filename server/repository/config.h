#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "server/models/spec.h"
#include "server/repository/layout.h"

namespace cameo::server {

// A model's config as it was written, and what follows from it before any file is loaded.
class Config {
 public:
  // Reads `json` if it is not empty, else the model's config file if it has one. Throws for what cameo cannot run.
  Config(ModelSource source, const std::string& json, const std::string& config_name);

  const ModelSource& source() const { return source_; }
  const inference::ModelConfig& message() const { return *message_; }

  // The fields that are set and have no effect.
  std::vector<std::string> ignored() const;

  // Those that the version policy selects. Throws if there are none.
  std::vector<int64_t> versions() const;

  std::string onnx_file(int64_t version) const;

  // The files of labels, first states and warm-up data that it names.
  std::vector<std::string> data_files() const;

  // Whether its name alone may make this input state. A config allows that only for an input that it leaves out, and
  // only if it has sequence_batching.
  bool may_be_state(const std::string& input) const;

  // Empty unless the model is an ensemble.
  std::vector<EnsembleStep> steps() const;

  // With the precision, device and threads that its parameters set.
  ModelOptions engine_options(ModelOptions defaults) const;

 private:
  ModelSource source_;
  ConfigPtr message_;
  bool is_empty_ = false;
};

}  // namespace cameo::server
