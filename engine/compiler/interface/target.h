#pragma once

#include "engine/compiler/interface/device_executor.h"

namespace cameo {

// A Target describes what a graph is compiled for.
struct Target {
  Executors executors;
  int threads = 1;
  std::vector<std::pair<int, int>> state;  // Each pair is an input, and the output that will be fed back into it.
  std::vector<std::shared_ptr<const DeviceExecutor>> devices;  // These choose their nodes before `executors` do.
  bool is_in_loop = false;
};

}  // namespace cameo
