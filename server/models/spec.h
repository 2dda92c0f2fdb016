#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "server/models/signature.h"
#include "server/scheduler/queue_policy.h"

namespace inference {
class ModelConfig;
}

namespace cameo::server {

using ConfigPtr = std::shared_ptr<const inference::ModelConfig>;

// An input through which the server tells a model where in its sequence it is.
struct ControlInput {
  enum class Kind { kStart, kReady, kEnd, kId };

  std::string name;
  Kind kind = Kind::kStart;
  DType dtype = DType::kUndefined;
  std::vector<int64_t> shape;
  Tensor if_false;  // neither is for the id
  Tensor if_true;
};

struct EnsembleStep {
  std::string model;
  std::string version;  // empty: the highest

  // From the names of the step's own tensors to the ensemble's.
  std::map<std::string, std::string> inputs;
  std::map<std::string, std::string> outputs;
};

// How one version of a model is served: its config, completed from its file and checked, in the server's own terms.
struct ModelSpec {
  std::string name;
  int64_t version = 1;
  ConfigPtr config;  // for clients to read
  ModelSignature signature;
  QueuePolicy queue;
  bool wants_sequences = false;  // The config has sequence_batching.
  bool keeps_sequences = false;  // It wants them, or has state.
  Seconds sequence_idle{0};      // A sequence expires after this long without a step.
  std::vector<ControlInput> controls;
  std::vector<EnsembleStep> steps;
  std::vector<std::string> warnings;
};

}  // namespace cameo::server
