#pragma once

#include <functional>
#include <string>
#include <vector>

#include "server/options.h"

namespace cameo::server {

struct ServedModel {
  std::string name;
  int64_t version = 0;
  std::vector<Port> inputs;  // those that a request must have
};

// What a server offers once its first models have loaded.
struct StartupReport {
  ServerOptions options;  // with the ports that were really opened
  std::vector<ServedModel> models;
};

// Serves until SIGTERM or SIGINT, then answers what it has accepted and returns. Throws if it cannot start.
// Call it before any other thread exists, so that all of them leave those signals to it, and exit once it returns.
void serve(const ServerOptions& options, const std::function<void(const StartupReport&)>& on_started);

}  // namespace cameo::server
