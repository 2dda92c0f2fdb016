#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cameo::cpu {

// Those that the kernels were compiled for and this processor runs, the best first.
std::vector<std::string> instruction_sets();

// The one that a kernel compiled now would take.
std::string instruction_set_in_use();

// Kernels that are compiled after this use no better instruction set. Throws for an unknown name.
void limit_instruction_set(std::string_view name);

}  // namespace cameo::cpu
