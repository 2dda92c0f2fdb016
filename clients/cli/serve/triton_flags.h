#pragma once

namespace CLI {
class App;
}

namespace cameo::cli {

// Adds the flags of tritonserver that cameo does not honour. Each gives a warning if it cannot change an answer, and
// otherwise an error that says what to do instead.
void add_triton_flags(CLI::App& command);

}  // namespace cameo::cli
