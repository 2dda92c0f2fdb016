#include "tasks/tables/cells.h"

#include <absl/strings/ascii.h>
#include <re2/re2.h>
#include <utf8proc.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <memory>

#include "tasks/support/errors.h"
#include "tasks/support/text.h"

namespace cameo::tables {
namespace {

bool is_ascii(std::string_view text) { return std::ranges::all_of(text, absl::ascii_isascii); }

// Text that is not UTF-8 stays as it is.
std::string mapped(std::string_view text, int options) {
  utf8proc_uint8_t* bytes = nullptr;
  const utf8proc_ssize_t size = utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text),
                                             &bytes, static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | options));
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> owner(bytes, std::free);
  return size < 0 ? std::string(text) : std::string(bytes, bytes + size);
}

std::string clean_form(std::string_view text) {
  return is_ascii(text) ? std::string(trimmed(text)) : mapped(trimmed(text), UTF8PROC_STABLE);
}

std::string look_of(std::string_view text) {
  std::string look = folded(text);
  if (look.size() > 1 && look.back() == '.') look.pop_back();
  return look;
}

std::string quoted(std::string_view cell) { return fmt::format("'{:.60}'", printable(cell)); }

template <typename T>
std::optional<T> parsed(std::string_view text) {
  T value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

// Thousands may be set apart by the other mark, by an apostrophe, or by a space of any kind.
bool is_number_with(char mark, std::string_view cell) {
  constexpr std::string_view kForm =
      R"([-+]?((\d+|[1-9]\d{{0,2}}([{1}'’\p{{Zs}}]\d{{3}})+)([{0}]\d*)?|[{0}]\d+)([eE][-+]?\d+)?)";
  static const RE2 kWithPoint(fmt::format(kForm, '.', ',')), kWithComma(fmt::format(kForm, ',', '.'));
  return RE2::FullMatch({cell.data(), cell.size()}, mark == '.' ? kWithPoint : kWithComma);
}

bool has_mark(std::string_view cell) { return cell.find_first_of(".,") != std::string_view::npos; }

std::optional<bool> truth_of(std::string_view cell) {
  if (equal_without_case(cell, "true")) return true;
  return equal_without_case(cell, "false") ? std::optional(false) : std::nullopt;
}

}  // namespace

bool is_missing(std::string_view cell) {
  constexpr std::string_view kWords[] = {"", "#n/a", "<na>", "n/a", "na", "nan", "none", "null"};
  return std::ranges::any_of(kWords, [&](std::string_view word) { return equal_without_case(word, trimmed(cell)); });
}

bool is_number(std::string_view cell) {
  cell = trimmed(cell);
  return is_number_with('.', cell) || is_number_with(',', cell) || truth_of(cell);
}

std::string folded(std::string_view text) {
  if (is_ascii(text)) return absl::AsciiStrToLower(std::string(trimmed(text)));
  return std::string(trimmed(mapped(text, UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_LUMP | UTF8PROC_IGNORE)));
}

void check_encoding(std::string_view cell) {
  if (!is_utf8(cell)) reject("{} is not UTF-8; save the file as \"CSV UTF-8\"", quoted(cell));
}

void NumberReader::learn_from(std::string_view cell) {
  if (mark_ != 0 || !has_mark(cell)) return;
  const bool fits_point = is_number_with('.', trimmed(cell)), fits_comma = is_number_with(',', trimmed(cell));
  if (fits_point != fits_comma) mark_ = fits_point ? '.' : ',';
}

void NumberReader::prefer_point_in(std::string_view cell) {
  if (mark_ == 0 && cell.find('.') != std::string_view::npos) mark_ = '.';
}

// Returns the number as a program would write it.
std::string NumberReader::plain(std::string_view cell) const {
  if (const std::optional<bool> truth = truth_of(cell)) return *truth ? "1" : "0";
  if (!is_number(cell)) reject("{} is not a number", quoted(cell));
  if (mark_ == 0 && has_mark(cell)) {
    reject("{} may be a fraction or thousands; say which with --decimal point or --decimal comma", quoted(cell));
  }
  if (!is_number_with(mark_, cell)) {
    reject("{} is not a number with a decimal {}, as the others are", quoted(cell), mark_ == '.' ? "point" : "comma");
  }
  std::string text;
  for (const char c : cell) {
    if (c == mark_ || c == '-' || absl::ascii_isalnum(c)) text += c == mark_ ? '.' : c;
  }
  return text;
}

double NumberReader::real(std::string_view cell) const {
  cell = trimmed(cell);
  if (mark_ == '.' || !has_mark(cell)) {
    if (const std::optional<double> value = parsed<double>(cell)) return *value;
  }
  if (is_missing(cell)) return NAN;
  const std::optional<double> value = parsed<double>(plain(cell));
  if (!value) reject("{} is out of range", quoted(cell));
  return *value;
}

int64_t NumberReader::whole(std::string_view cell) const {
  cell = trimmed(cell);
  if (const std::optional<int64_t> value = parsed<int64_t>(cell)) return *value;
  if (is_missing(cell)) reject("the value is missing, which an input of integers cannot express");
  const std::string text = plain(cell);
  if (const std::optional<int64_t> value = parsed<int64_t>(text)) return *value;
  // Past this size, a double no longer tells one integer from the next.
  const double value = parsed<double>(text).value_or(NAN);
  if (value != std::trunc(value) || std::abs(value) >= 0x1p53)
    reject("{} is not an integer that the input can hold", quoted(cell));
  return static_cast<int64_t>(value);
}

TextReader::TextReader(std::set<std::string> categories) {
  for (const std::string& category : categories) {
    checkpoint(500);
    by_clean_form_.emplace(clean_form(category), category);
    by_look_.emplace(look_of(category), category);
  }
  categories_.merge(categories);
}

std::string TextReader::read(std::string_view cell) const {
  if (categories_.contains(cell)) return std::string(cell);
  check_encoding(cell);
  std::string text = clean_form(cell);
  if (categories_.empty()) return text;
  if (const auto same = by_clean_form_.find(text); same != by_clean_form_.end()) return same->second;
  // An encoder that pandas gave missing values has a category for them, which is exported as "nan".
  if (is_missing(text)) return !categories_.contains("") && categories_.contains("nan") ? "nan" : "";
  if (const auto alike = by_look_.find(look_of(text)); alike != by_look_.end()) {
    reject("the model knows {}, but not {}; spell it the same way", quoted(alike->second), quoted(cell));
  }
  return text;
}

}  // namespace cameo::tables
