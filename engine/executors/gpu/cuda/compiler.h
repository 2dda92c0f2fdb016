#pragma once

#include <string>

namespace cameo::gpu {

// Compiles a kernel's text to machine code. `architecture` is 90 for sm_90. This needs no GPU.
std::string compile_to_cubin(const std::string& text, int architecture);

}  // namespace cameo::gpu
