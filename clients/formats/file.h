#pragma once

#include <string>
#include <string_view>

namespace cameo {

// Errors give the cause alone: the caller knows best how to name the file.
std::string read_file(const std::string& path);

// If this fails, a file that was there is left whole.
void write_file(const std::string& path, std::string_view bytes);

// In lower case, with its dot.
std::string extension_of(const std::string& path);

}  // namespace cameo
