#pragma once

#include <string_view>
#include <vector>

namespace cameo::server {

// Both members refer to the body that the field was read from.
struct FormField {
  std::string_view name;
  std::string_view value;
};

// Reads a body of the type multipart/form-data, as RFC 7578 defines it. Throws if it has another type, or is malformed.
std::vector<FormField> parse_form(std::string_view content_type, std::string_view body);

}  // namespace cameo::server
