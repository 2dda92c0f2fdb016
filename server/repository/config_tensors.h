#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "server/repository/config.h"

namespace cameo::server {

// These functions build the tensors that a config describes: state, batch inputs, controls and warm-up samples.

// These convert from and to the numbers of inference::DataType. The first throws if the config gives no type.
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
