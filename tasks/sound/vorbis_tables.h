#pragma once

#include <cstddef>
#include <string_view>

namespace cameo::tasks {

// A few bytes of a Vorbis setup header can declare tables of gigabytes, which libvorbis builds partly on its stack.
// This returns how much memory they would take, and throws if they pass the limits. It builds nothing itself.
size_t vorbis_table_bytes(std::string_view setup_header);

}  // namespace cameo::tasks
