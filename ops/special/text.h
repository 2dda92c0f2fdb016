#pragma once

#include <map>
#include <set>

#include "ops/op.h"

namespace re2 {
class RE2;
}

// Ops on tensors of UTF-8 strings.
namespace cameo {

// Joins two tensors of one shape, entry by entry.
struct AppendText {
  static constexpr OpInfo kInfo{"AppendText", OpClass::kOpaque};

  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;
};

// By Unicode's mappings of one character to one, in no particular language. Bytes that are not UTF-8 stay.
struct ChangeCase {
  static constexpr OpInfo kInfo{"ChangeCase", OpClass::kOpaque};
  bool upper;

  auto attributes() const { return std::tie(upper); }
  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;
};

// Whether the whole of each string matches, in time linear in its length.
struct MatchText {
  static constexpr OpInfo kInfo{"MatchText", OpClass::kOpaque};
  std::shared_ptr<const re2::RE2> pattern;

  // Throws unless the pattern is in RE2's syntax.
  static MatchText compile(const std::string& pattern);

  auto attributes() const { return std::tie(pattern); }
  Types infer(const Types& in, Symbols& symbols) const;
  void evaluate(const Call& call) const;
};

// As Python's str.split. Gives the pieces along a new last axis, padded with empty strings, and their int64 counts.
struct SplitText {
  static constexpr OpInfo kInfo{"SplitText", OpClass::kOpaque};
  std::string delimiter;  // empty for runs of white space
  int64_t max_splits;     // negative for no limit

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
  int64_t shortest = 1;     // in characters
  bool marks_ends = false;  // with the characters 2 and 3, as tokens of their own
  std::string padding;

  // Of the matches that start first, the pattern takes the longest. Throws unless it is in RE2's syntax.
  static Pattern compile(const std::string& pattern);

  auto attributes() const { return std::tie(token, separators, shortest, marks_ends, padding); }
  Types infer(const Types& in, Symbols& symbols) const;
  Tensors produce(const Tensors& in) const;
};

// The sequences of words that are to be counted, as a trie.
class Vocabulary {
 public:
  void add(std::span<const std::string> words, int64_t column);

  // A phrase is known by a number, and the empty one is 0. These give -1 for none.
  int64_t extend(int64_t phrase, const std::string& word) const;
  int64_t column(int64_t phrase) const { return columns_[phrase]; }

 private:
  std::map<std::pair<int64_t, std::string_view>, int64_t> longer_;
  std::set<std::string> words_;  // what the keys above point to
  std::vector<int64_t> columns_{-1};
};

// [rows, words] to float32 [rows, columns]: how often each phrase occurs, with up to `max_skip` words between its own.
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
