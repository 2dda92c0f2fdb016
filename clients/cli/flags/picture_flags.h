#pragma once

#include "clients/cli/options.h"

namespace CLI {
class App;
}

namespace cameo::cli {

void add_picture_flags(CLI::App& command, PictureOptions& options);

}  // namespace cameo::cli
