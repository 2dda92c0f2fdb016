#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "server/repository/config.h"

namespace cameo::server {

// The tensors that a config spells out.

// To and from the numbers of inference::DataType. The first throws where the config gives none.
DType from_config_type(int type);
int to_config_type(DType dtype);

std::vector<StatePair> state_pairs(const Config& config);
std::vector<BatchInput> batch_inputs(const Config& config, const ModelInfo& info);
std::vector<ControlInput> control_inputs(const Config& config, const ModelInfo& info);

struct WarmupSample {
  std::string name;
  std::vector<NamedTensor> inputs;
  uint32_t count = 1;
};
std::vector<WarmupSample> warmup_samples(const Config& config);

}  // namespace cameo::server
