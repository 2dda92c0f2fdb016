#pragma once

#include <string>
#include <string_view>

namespace cameo::server {

// Decodes the percent escapes in one segment of a URL's path. Throws unless they are whole and the result is UTF-8.
std::string decode_path_segment(std::string_view segment);

}  // namespace cameo::server
