#pragma once

#include "server/server.h"

namespace cameo::cli {

// Prints the models and the ports that are served, and a command to try.
void print_startup_report(const server::StartupReport& report, bool as_json);

}  // namespace cameo::cli
