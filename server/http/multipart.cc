#include "server/http/multipart.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <string>

#include "tasks/support/errors.h"
#include "tasks/support/text.h"

namespace cameo::server {
namespace {

constexpr size_t kMaxFields = 256;
constexpr size_t kMaxHeaderBytes = 8 << 10;

// Returns the text before the separator, and removes both. Unlike find(), memmem takes linear time on any input.
std::optional<std::string_view> take_until(std::string_view& text, std::string_view separator) {
  const void* found = text.empty() ? nullptr : memmem(text.data(), text.size(), separator.data(), separator.size());
  if (!found) return std::nullopt;
  const std::string_view before = text.substr(0, static_cast<const char*>(found) - text.data());
  text.remove_prefix(before.size() + separator.size());
  return before;
}

// Finds a parameter in the value of a header, such as `form-data; name="file"`.
std::optional<std::string_view> parameter_of(std::string_view header, std::string_view wanted) {
  while (take_until(header, ";")) {
    const std::string_view key = trimmed(take_until(header, "=").value_or(""));
    header = trimmed(header);
    std::optional<std::string_view> value = trimmed(header.substr(0, header.find(';')));
    if (header.starts_with('"')) {
      header.remove_prefix(1);
      value = take_until(header, "\"");
    }
    if (equal_without_case(key, wanted)) return value;
  }
  return std::nullopt;
}

FormField parse_field(std::string_view part) {
  const std::optional<std::string_view> headers = take_until(part, "\r\n\r\n");
  if (!headers || headers->size() > kMaxHeaderBytes) {
    reject("a field of the form must start with at most {} bytes of headers, and an empty line", kMaxHeaderBytes);
  }
  for (std::string_view line : split(*headers, '\n')) {
    if (!equal_without_case(take_until(line, ":").value_or(""), "Content-Disposition")) continue;
    if (const std::optional<std::string_view> name = parameter_of(line, "name")) return {*name, part};
  }
  reject("a field of the form has no name");
}

}  // namespace

std::vector<FormField> parse_form(std::string_view content_type, std::string_view body) {
  const std::string_view boundary = parameter_of(content_type, "boundary").value_or("");
  const std::string_view type = trimmed(content_type.substr(0, content_type.find(';')));
  if (!equal_without_case(type, "multipart/form-data") || boundary.empty()) {
    reject("the body must be multipart/form-data with a boundary, as curl sends it for -F file=@FILE");
  }
  const std::string delimiter = "\r\n--" + std::string(boundary);
  // The first delimiter may start the body, with no line before it to end.
  if (!take_until(body, std::string_view(delimiter).substr(2))) reject("the form lacks the boundary that it names");

  std::vector<FormField> fields;
  while (!body.starts_with("--")) {
    const std::optional<std::string_view> part = take_until(body, delimiter);
    if (!part) reject("the form is cut short: its last boundary is missing");
    if (fields.size() == kMaxFields) reject("the form has more than {} fields", kMaxFields);
    fields.push_back(parse_field(*part));
  }
  return fields;
}

}  // namespace cameo::server
