#pragma once

#include <CLI/CLI.hpp>

#include "clients/cli/options.h"

namespace cameo::cli {

// Adds the flags for the answers about photos, and those for tables.
void add_file_flags(CLI::App& command, InputOptions& inputs, OutputOptions& outputs);

}  // namespace cameo::cli
