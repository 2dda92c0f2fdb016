#pragma once

#include "clients/cli/options.h"

namespace CLI {
class App;
}

namespace cameo::cli {

void add_picture_flags(CLI::App& command, PictureFlags& flags);

}  // namespace cameo::cli
