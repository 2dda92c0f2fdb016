#pragma once

#include <string>
#include <vector>

namespace cameo::cpu {

// Those that the kernels were compiled for and this processor runs, the best first.
std::vector<std::string> instruction_sets();

// The one that a kernel compiled now would take.
std::string instruction_set_in_use();

}  // namespace cameo::cpu
