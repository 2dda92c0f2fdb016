#pragma once

#include <string>

namespace cameo::gpu {

// A kernel's text as machine code for an architecture, which is 90 for sm_90. It needs no GPU.
std::string compile_to_cubin(const std::string& text, int architecture);

}  // namespace cameo::gpu
