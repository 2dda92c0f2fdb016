#pragma once

#include <string>
#include <string_view>

#include "server/text/files.h"

namespace cameo {

using server::read_file;

// If this fails, a file that was there is left whole.
void write_file(const std::string& path, std::string_view bytes);

// In lower case, with its dot.
std::string extension_of(const std::string& path);

}  // namespace cameo
