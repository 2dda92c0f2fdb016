#pragma once

#include <string>
#include <thread>

#include "clients/cli/options.h"

namespace cameo::cli {

// While it lives, shows what is going on and for how long: only on a terminal, and only if that is long.
class Progress {
 public:
  explicit Progress(const std::string& activity);

 private:
  std::jthread ticker_;
};

Model load_model(Engine& engine, const LoadOptions& options);

}  // namespace cameo::cli
