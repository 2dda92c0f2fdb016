#pragma once

#include "server/server.h"

namespace cameo::cli {

// Says what is served and where, with a request to copy.
void print_startup_report(const server::StartupReport& report, bool as_json);

}  // namespace cameo::cli
