#include "ops/text/text.h"

#include <re2/re2.h>

#include <algorithm>
#include <climits>
#include <clocale>
#include <cwchar>
#include <cwctype>

#include "ops/fail.h"
#include "ops/resources/foreign_code.h"

namespace cameo {
namespace {

void expect_strings(const Type& type) {
  expect(type.dtype == DType::kString, "expected strings, not {}", to_string(type));
}

// A few nodes could double a string again and again, and its bytes count against the memory limit only in a program
// that links counted_new.cc.
void expect_within_text_limit(size_t bytes) {
  if (bytes > 64 << 20) fail(ErrorCode::kResourceExhausted, "{} bytes of text are past the limit of 64 MiB", bytes);
}

// Gives this thread the C library's Unicode locale for a while, whatever the process has.
class Utf8Locale {
 public:
  Utf8Locale() {
    static const locale_t kUtf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    if (!kUtf8) fail(ErrorCode::kUnsupported, "changing the case of text needs the C.UTF-8 locale; install it");
    previous_ = uselocale(kUtf8);
  }
  ~Utf8Locale() { uselocale(previous_); }

 private:
  locale_t previous_;
};

std::string with_case(std::string_view text, bool upper) {
  std::string result;
  while (!text.empty()) {
    std::mbstate_t state{};
    checkpoint(20);
    wchar_t character = 0;
    char bytes[MB_LEN_MAX];
    size_t length = std::mbrtowc(&character, text.data(), text.size(), &state);
    if (length == 0 || length > text.size()) {
      result += text[0];
      length = 1;
    } else {
      const auto changed = static_cast<wchar_t>(upper ? std::towupper(character) : std::towlower(character));
      result.append(bytes, std::wcrtomb(bytes, changed, &state));
    }
    text.remove_prefix(length);
  }
  return result;
}

std::vector<std::string_view> split(std::string_view text, const SplitText& how) {
  constexpr const char* kSpace = " \t\n\r\f\v";
  const bool at_space = how.delimiter.empty();
  std::vector<std::string_view> pieces;
  while (true) {
    if (at_space) text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
    if (at_space && text.empty()) return pieces;
    checkpoint(20);
    const size_t end = std::ssize(pieces) == how.max_splits ? std::string_view::npos
                       : at_space                           ? text.find_first_of(kSpace)
                                                            : text.find(how.delimiter);
    pieces.push_back(text.substr(0, end));
    if (end == std::string_view::npos) return pieces;
    text.remove_prefix(end + how.delimiter.size());
  }
}

std::shared_ptr<const RE2> compile_pattern(const std::string& pattern, bool takes_longest) {
  check_memory_limit();
  const ForeignCode re2;
  RE2::Options options(RE2::Quiet);
  options.set_longest_match(takes_longest);
  auto compiled = std::make_shared<const RE2>(pattern, options);
  expect(compiled->ok(), "the pattern is not valid: {}", compiled->error());
  return compiled;
}

bool matches_whole(const RE2& pattern, const std::string& text) {
  const ForeignCode re2;
  return RE2::FullMatch(text, pattern);
}

bool starts_character(char byte) { return (byte & 0xc0) != 0x80; }

// Returns the position of the character after the one at `at`. At the end of the text, that is past the end.
size_t next_character(std::string_view text, size_t at) {
  do ++at;
  while (at < text.size() && !starts_character(text[at]));
  return at;
}

// Returns the bounds of the first match from `start` on, if there is one.
std::optional<std::pair<size_t, size_t>> find_match(const RE2& pattern, std::string_view text, size_t start) {
  re2::StringPiece match;
  checkpoint(1000);
  const ForeignCode re2;
  if (start > text.size() ||
      !pattern.Match({text.data(), text.size()}, start, text.size(), RE2::UNANCHORED, &match, 1)) {
    return {};
  }
  const size_t first = match.data() - text.data();
  return {{first, first + match.size()}};
}

template <typename Take>
void for_each_token(std::string_view text, const Tokenize& how, const Take& take) {
  const auto is_long = [&](std::string_view piece) {
    return std::ranges::count_if(piece, starts_character) >= how.shortest;
  };
  if (how.token) {
    for (size_t start = 0; const auto match = find_match(*how.token, text, start);) {
      const std::string_view piece = text.substr(match->first, match->second - match->first);
      start = is_long(piece) ? match->second : next_character(text, match->first);
      if (is_long(piece)) take(piece);
    }
    return;
  }

  // This is a stack of the pieces that are still to be split. Each has the position at which to go on, and the index of
  // its separator.
  std::vector<std::tuple<std::string_view, size_t, size_t>> pending{{text, 0, 0}};
  while (!pending.empty()) {
    const auto [whole, start, level] = pending.back();
    pending.pop_back();
    if (level == how.separators.size()) {
      take(whole);
      continue;
    }
    if (start > whole.size()) continue;
    const auto match = find_match(*how.separators[level], whole, start);
    // An empty match takes the next character with it.
    if (match) {
      pending.emplace_back(whole, std::max(match->second, next_character(whole, match->first)), level);
    }
    const std::string_view piece = whole.substr(start, (match ? match->first : whole.size()) - start);
    if (is_long(piece)) pending.emplace_back(piece, 0, level + 1);
  }
}

}  // namespace

Types AppendText::infer(const Types& in, Symbols& symbols) const {
  expect_strings(in[0]);
  expect_strings(in[1]);
  expect(symbols.same(in[0].shape, in[1].shape), "cannot join {} and {}", to_string(in[0]), to_string(in[1]));
  return {in[0]};
}

void AppendText::evaluate(const Call& call) const {
  const std::string *front = call.in[0].as<std::string>(), *back = call.in[1].as<std::string>();
  size_t bytes = 0;
  for (int64_t i = 0; i < call.in[0].size(); ++i) bytes += front[i].size() + back[i].size();
  expect_within_text_limit(bytes);
  std::transform(front, front + call.in[0].size(), back, call.out[0].as<std::string>(), std::plus());
}

Types ChangeCase::infer(const Types& in, Symbols&) const {
  expect_strings(in[0]);
  return {in[0]};
}

void ChangeCase::evaluate(const Call& call) const {
  const Utf8Locale locale;
  for (int64_t i = 0; i < call.in[0].size(); ++i) {
    call.out[0].as<std::string>()[i] = with_case(call.in[0].as<std::string>()[i], upper);
  }
}

MatchText MatchText::compile(const std::string& pattern) { return {compile_pattern(pattern, false)}; }

Types MatchText::infer(const Types& in, Symbols&) const {
  expect_strings(in[0]);
  return {{DType::kBool, in[0].shape}};
}

void MatchText::evaluate(const Call& call) const {
  check_memory_limit();  // Each pattern keeps a cache of states, which grows to several megabytes as it is used.
  for (int64_t i = 0; i < call.in[0].size(); ++i) {
    checkpoint(100 + 100 * std::ssize(call.in[0].as<std::string>()[i]));
    call.out[0].as<bool>()[i] = matches_whole(*pattern, call.in[0].as<std::string>()[i]);
  }
}

Types SplitText::infer(const Types& in, Symbols& symbols) const {
  expect_strings(in[0]);
  Type pieces = in[0];
  pieces.shape.push_back(symbols.late());
  return {pieces, {DType::kInt64, in[0].shape}};
}

Tensors SplitText::produce(const Tensors& in) const {
  const std::span<const std::string> texts = in[0].values<std::string>();
  Tensor counts(DType::kInt64, in[0].shape());
  int64_t most = 0;
  for (size_t i = 0; i < texts.size(); ++i) {
    most = std::max(most, counts.values<int64_t>()[i] = std::ssize(split(texts[i], *this)));
  }
  std::vector<int64_t> shape = in[0].shape();
  shape.push_back(most);
  Tensor table(DType::kString, shape);
  for (size_t i = 0; i < texts.size(); ++i) {
    const std::vector<std::string_view> pieces = split(texts[i], *this);
    std::copy(pieces.begin(), pieces.end(), table.values<std::string>().data() + i * most);
  }
  return {table, counts};
}

Tokenize::Pattern Tokenize::compile(const std::string& pattern) { return compile_pattern(pattern, true); }

Types Tokenize::infer(const Types& in, Symbols& symbols) const {
  expect_strings(in[0]);
  Type tokens = in[0];
  tokens.shape.push_back(symbols.late());
  return {tokens};
}

Tensors Tokenize::produce(const Tensors& in) const {
  static const std::shared_ptr<const RE2> kUtf8 = compile_pattern("(?s).*", false);
  const std::span<const std::string> texts = in[0].values<std::string>();
  // The tokens are counted first, so that all their memory is in the ledger before it is used.
  int64_t most = 0, total = 0;
  for (size_t i = 0; i < texts.size(); ++i) {
    if (!matches_whole(*kUtf8, texts[i])) fail(ErrorCode::kInvalidInput, "string {} is not valid UTF-8", i);
    int64_t count = 0;
    for_each_token(texts[i], *this, [&](std::string_view) { ++count; });
    most = std::max(most, count);
    total += count;
  }
  const int64_t width = most > 0 && marks_ends ? most + 2 : most;
  std::vector<int64_t> shape = in[0].shape();
  shape.push_back(width);
  Tensor table(DType::kString, shape);
  if (padding.size() > std::string().capacity()) {
    expect_within_text_limit((most * std::ssize(texts) - total) * padding.size());
  }
  for (size_t i = 0; width > 0 && i < texts.size(); ++i) {
    const std::span<std::string> row = table.values<std::string>().subspan(i * width, width);
    auto next = row.begin();
    if (marks_ends) *next++ = "\x02";
    for_each_token(texts[i], *this, [&](std::string_view piece) { *next++ = piece; });
    if (marks_ends) *next++ = "\x03";
    std::fill(next, row.end(), padding);
  }
  return {table};
}

void Vocabulary::add(std::span<const std::string> words, int64_t column) {
  int64_t phrase = 0;
  for (const std::string& word : words) {
    phrase = longer_.try_emplace({phrase, *words_.insert(word).first}, std::ssize(columns_)).first->second;
    if (phrase == std::ssize(columns_)) columns_.push_back(-1);
  }
  columns_[phrase] = column;
}

int64_t Vocabulary::extend(int64_t phrase, const std::string& word) const {
  checkpoint(50);
  const auto found = longer_.find({phrase, word});
  return found == longer_.end() ? -1 : found->second;
}

Types CountPhrases::infer(const Types& in, Symbols&) const {
  expect_strings(in[0]);
  return {{DType::kFloat32, {in[0].shape[0], columns}}};
}

void CountPhrases::evaluate(const Call& call) const {
  const int64_t length = call.in[0].shape[1];
  for (int64_t row = 0; row < call.in[0].shape[0]; ++row) {
    const std::string* words = call.in[0].as<std::string>() + row * length;
    float* counts = call.out[0].as<float>() + row * columns;
    std::fill_n(counts, columns, 0);
    for (int64_t start = 0; start < length; ++start) {
      for (int64_t step = 1; step - 1 <= max_skip && step <= length - start; ++step) {
        for (int64_t at = start, phrase = 0; at < length && (phrase = vocabulary->extend(phrase, words[at])) >= 0;
             at += step) {
          // A single word is the same phrase at every step.
          if (vocabulary->column(phrase) >= 0 && (at > start || step == 1)) ++counts[vocabulary->column(phrase)];
        }
      }
    }
  }
}

}  // namespace cameo
