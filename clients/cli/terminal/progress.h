#pragma once

#include <string>
#include <thread>

#include "clients/cli/options.h"

namespace cameo::cli {

// Shows the activity and its time so far, while this object lives. It shows them only on a terminal, and only after
// half a second.
class Progress {
 public:
  explicit Progress(const std::string& activity);

 private:
  std::jthread ticker_;
};

Model load_model(Engine& engine, const LoadOptions& options);

}  // namespace cameo::cli
