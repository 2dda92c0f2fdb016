#pragma once

#include <string>
#include <string_view>

namespace cameo::server {

// Decodes the percent escapes in one segment of a URL's path. Throws for an incomplete escape, or if the result is not
// UTF-8.
std::string decode_path_segment(std::string_view segment);

}  // namespace cameo::server
