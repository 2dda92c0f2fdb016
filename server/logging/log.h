#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <utility>

#include "server/options.h"

namespace cameo::server {

enum class Level { kVerbose, kInfo, kWarning, kError };

using LogFields = std::initializer_list<std::pair<std::string_view, std::string_view>>;

// Nothing is logged before this call, which must come before any other thread starts.
void start_logging(const LogOptions& options);

// Waits a moment for the lines that are not yet written. Call it before the process exits.
void flush_log();

// Logging never waits for a slow reader. It drops lines instead, and counts them here.
uint64_t dropped_log_lines();

bool logs(Level level);

// Writes one line, whatever the text holds. Empty fields are left out.
void log(Level level, std::string_view message, LogFields fields = {});

}  // namespace cameo::server
