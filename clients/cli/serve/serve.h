#pragma once

namespace CLI {
class App;
}

namespace cameo::cli {

void add_serve_command(CLI::App& app);

}  // namespace cameo::cli
