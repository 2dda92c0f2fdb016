#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cameo::cpu {

// Returns the instruction sets that the kernels were compiled for and this processor has, the best first.
std::vector<std::string> instruction_sets();

// Returns the instruction set that a kernel would use if it were compiled now.
std::string instruction_set_in_use();

// Kernels that are compiled after this use no better instruction set. Throws for an unknown name.
void limit_instruction_set(std::string_view name);

}  // namespace cameo::cpu
