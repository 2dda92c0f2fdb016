#include "tasks/tables/cells.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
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

size_t hash_of_look(std::string_view text) { return std::hash<std::string>()(look_of(text)); }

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

// Keyboards for Chinese and Japanese type full-width forms of ASCII, and typeset text has a minus sign of its own.
// Unicode's compatibility forms would go too far, and turn 10² into 102.
std::string narrowed(std::string_view cell) {
  constexpr int32_t kFirstWide = 0xff01, kLastWide = 0xff5e, kMinus = 0x2212;
  std::string text;
  for (utf8proc_ssize_t size = 0; !cell.empty(); cell.remove_prefix(size)) {
    int32_t point = 0;
    size = std::max<utf8proc_ssize_t>(
        utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(cell.data()), std::ssize(cell), &point), 1);
    if (point >= kFirstWide && point <= kLastWide) {
      text += static_cast<char>(point - kFirstWide + '!');
    } else {
      text += point == kMinus ? "-" : cell.substr(0, size);
    }
  }
  return std::string(trimmed(text));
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

bool is_numeral(std::string_view cell) {
  return is_number_with('.', trimmed(cell)) || is_number_with(',', trimmed(cell));
}

bool is_number(std::string_view cell) {
  const std::string text = narrowed(cell);
  return is_numeral(text) || truth_of(text) || std::isinf(parsed<double>(text).value_or(0));
}

std::string folded(std::string_view text) {
  if (is_ascii(text)) return absl::AsciiStrToLower(std::string(trimmed(text)));
  return std::string(trimmed(mapped(text, UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_LUMP | UTF8PROC_IGNORE)));
}

void check_encoding(std::string_view cell) {
  if (!is_utf8(cell)) reject("{} is not UTF-8; name the file's encoding, as in --encoding windows-1252", quoted(cell));
}

void NumberReader::learn_from(std::string_view cell) {
  if (mark_ != 0 || (!has_mark(cell) && is_ascii(cell))) return;
  const std::string text = narrowed(cell);
  const bool fits_point = is_number_with('.', text), fits_comma = is_number_with(',', text);
  if (fits_point != fits_comma) mark_ = fits_point ? '.' : ',';
}

void NumberReader::prefer_point_in(std::string_view cell) {
  if (mark_ == 0 && leans_to_point_ && narrowed(cell).find('.') != std::string_view::npos) mark_ = '.';
}

// Returns the number as a program would write it.
std::string NumberReader::plain(std::string_view cell) const {
  const std::string number = narrowed(cell);
  if (const std::optional<bool> truth = truth_of(number)) return *truth ? "1" : "0";
  if (!is_numeral(number)) {
    check_encoding(cell);
    reject("{} is not a number", quoted(cell));
  }
  if (mark_ == 0 && has_mark(number)) {
    reject("{} may be a fraction or thousands; say which with --decimal point or --decimal comma", quoted(cell));
  }
  if (!is_number_with(mark_, number)) {
    reject("{} is not a number with a decimal {}, as the others are", quoted(cell), mark_ == '.' ? "point" : "comma");
  }
  std::string text;
  for (const char c : number) {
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
  // Unlike std::from_chars, this reads 1e999 as infinity, and 1e-999 as zero.
  double value = 0;
  if (!absl::SimpleAtod(plain(cell), &value)) reject("{} is not a number", quoted(cell));
  return value;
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
  categories_.reserve(categories.size());
  by_look_.reserve(categories.size());
  while (!categories.empty()) {
    checkpoint(200);
    by_look_.emplace_back(hash_of_look(*categories.begin()), categories_.size());
    categories_.push_back(std::move(categories.extract(categories.begin()).value()));
  }
  std::ranges::sort(by_look_);
  has_look_alikes_ = std::ranges::adjacent_find(by_look_, {}, &std::pair<size_t, size_t>::first) != by_look_.end();
}

bool TextReader::knows(std::string_view text) const { return std::ranges::binary_search(categories_, text); }

std::string TextReader::read(std::string_view cell) const {
  if (knows(cell)) return std::string(cell);
  check_encoding(cell);
  std::string text = clean_form(cell);
  if (categories_.empty() || knows(text)) return text;
  const std::string* alike = nullptr;
  for (const auto& [hash, index] :
       std::ranges::equal_range(by_look_, hash_of_look(text), {}, &std::pair<size_t, size_t>::first)) {
    checkpoint(100);
    if (clean_form(categories_[index]) == text) return categories_[index];
    if (look_of(categories_[index]) == look_of(text)) alike = &categories_[index];
  }
  // An encoder that pandas gave missing values has a category for them, which is exported as "nan". But beside a
  // category "None", NONE may be either that or a missing value.
  if (alike && (is_missing(text) ? *alike != "nan" : has_look_alikes_)) {
    reject("{} may mean the model's {}; spell it the same way", quoted(cell), quoted(*alike));
  }
  if (is_missing(text)) return !knows("") && knows("nan") ? "nan" : "";
  return alike ? *alike : text;
}

}  // namespace cameo::tables
