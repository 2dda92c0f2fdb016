#pragma once

#include <map>
#include <set>

#include "ops/op.h"

namespace re2 {
class RE2;
}

// These ops work on tensors of UTF-8 strings.
namespace cameo {

// Joins two tensors of one shape, entry by entry.
struct AppendText {
  static constexpr OpInfo kInfo{"AppendText", OpClass::kOpaque};

  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;
};

// Changes case by Unicode's one-to-one mappings, with no rules for any particular language. Bytes that are not UTF-8
// stay as they are.
struct ChangeCase {
  static constexpr OpInfo kInfo{"ChangeCase", OpClass::kOpaque};
  bool upper;

  auto attributes() const { return std::tie(upper); }
  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;
};

// Tests whether the whole of each string matches the pattern, in time that is linear in its length.
struct MatchText {
  static constexpr OpInfo kInfo{"MatchText", OpClass::kOpaque};
  std::shared_ptr<const re2::RE2> pattern;

  // Throws unless the pattern is in RE2's syntax.
  static MatchText compile(const std::string& pattern);

  auto attributes() const { return std::tie(pattern); }
  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;
};

// Splits as Python's str.split does. Gives the pieces along a new last axis, padded with empty strings, and their int64
// counts.
struct SplitText {
  static constexpr OpInfo kInfo{"SplitText", OpClass::kOpaque};
  std::string delimiter;  // If this is empty, the text is split at runs of white space.
  int64_t max_splits;     // A negative number means no limit.

  auto attributes() const { return std::tie(delimiter, max_splits); }
  Types infer(const Types& in, Symbols& symbols) const;
  Tensors produce(const Tensors& in) const;
};

// Gives the tokens of each string along a new last axis: the matches of one pattern, or else what is left between the
// matches of each separator in turn. If no string has any, that axis is empty.
struct Tokenize {
  static constexpr OpInfo kInfo{"Tokenize", OpClass::kOpaque};
  using Pattern = std::shared_ptr<const re2::RE2>;
  Pattern token{};
  std::vector<Pattern> separators{};
  int64_t shortest = 1;     // Tokens with fewer characters than this are dropped.
  bool marks_ends = false;  // If this is set, the characters 0x02 and 0x03 are added as the first and last token.
  std::string padding;

  // Of the matches that start first, the pattern takes the longest. Throws unless it is in RE2's syntax.
  static Pattern compile(const std::string& pattern);

  auto attributes() const { return std::tie(token, separators, shortest, marks_ends, padding); }
  Types infer(const Types& in, Symbols& symbols) const;
  Tensors produce(const Tensors& in) const;
};

// Holds the sequences of words that are to be counted, as a trie.
class Vocabulary {
 public:
  void add(std::span<const std::string> words, int64_t column);

  // Each phrase has a number, and the empty phrase is 0. These return -1 if there is no such phrase or column.
  int64_t extend(int64_t phrase, const std::string& word) const;
  int64_t column(int64_t phrase) const { return columns_[phrase]; }

 private:
  std::map<std::pair<int64_t, std::string_view>, int64_t> longer_;
  std::set<std::string> words_;  // The keys above point into these strings.
  std::vector<int64_t> columns_{-1};
};

// Counts how often each phrase occurs, with up to `max_skip` other words between each two of its own. The input is
// [rows, words], and the result is float32 [rows, columns].
struct CountPhrases {
  static constexpr OpInfo kInfo{"CountPhrases", OpClass::kOpaque};
  std::shared_ptr<const Vocabulary> vocabulary;
  int64_t columns;
  int64_t max_skip;

  auto attributes() const { return std::tie(vocabulary, columns, max_skip); }
  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;
};

}  // namespace cameo
