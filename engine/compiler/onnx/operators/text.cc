#include "ops/text/text.h"

#include <algorithm>

#include "engine/compiler/onnx/operators/toolkit.h"
#include "ops/primitives/indexing.h"

namespace cameo::onnx {
namespace {

Expr string_concat(const Operation& node) {
  const Shape shape = node.symbols().broadcast(node[0].shape(), node[1].shape());
  return emit(AppendText{}, {broadcast(node[0], shape), broadcast(node[1], shape)});
}

Exprs string_split(const Operation& node) {
  return node.builder().emit(SplitText{std::string(node.text("delimiter", "")), node.integer("maxsplit", -1)},
                             {node[0]});
}

Expr without_stopwords(const Operation& node, Expr words) {
  const auto comparable = [&](Expr x) { return node.flag("is_case_sensitive") ? x : emit(ChangeCase{false}, {x}); };
  const std::vector<std::string>& stopwords = node.texts("stopwords");
  const Expr stops = node.builder().constant(Tensor::of({std::ssize(stopwords), 1}, stopwords));
  const Expr hits = reduce(ReduceFn::kMax, cast(equal(comparable(words), comparable(stops)), DType::kUint8), {0});
  return gather(words, squeeze(emit(NonZero{}, {equal(squeeze(hits, 0), 0)}), 0), 0);
}

Expr string_normalizer(const Operation& node) {
  const std::string_view locale = node.text("locale", "");
  if (locale.starts_with("tr") || locale.starts_with("az")) {
    fail(ErrorCode::kUnsupported, "the locale '{}' has rules of its own for case, which are not supported", locale);
  }
  Expr words = node[0].rank() == 2 ? squeeze(node[0], 0) : node.of_rank(0, 1);
  if (!node.texts("stopwords").empty()) words = without_stopwords(node, words);
  const std::string_view action = node.choice("case_change_action", {"NONE", "LOWER", "UPPER"});
  if (action != "NONE") words = emit(ChangeCase{action == "UPPER"}, {words});
  // If no word is left, the result is one empty string.
  words = pad(words, 0, 0, is_equal(words.dim(0), 0), node.builder().constant(Tensor(DType::kString, {})));
  return node[0].rank() == 2 ? unsqueeze(words, 0) : words;
}

// The pool lists all phrases of one word, then all of two, and so on. Numbers are taken as words too.
CountPhrases phrase_counter(const Operation& node) {
  std::vector<std::string> pool = node.texts("pool_strings");
  for (const int64_t number : node.integers("pool_int64s")) pool.push_back(std::to_string(number));
  const std::vector<int64_t>&starts = node.integers("ngram_counts"), &columns = node.integers("ngram_indexes");
  const int64_t shortest = node.positive("min_gram_length"), longest = node.positive("max_gram_length");
  expect(!columns.empty() &&
             std::all_of(columns.begin(), columns.end(), [](int64_t c) { return c >= 0 && c < INT32_MAX; }),
         "'ngram_indexes' must hold column numbers");

  const auto vocabulary = std::make_shared<Vocabulary>();
  size_t phrase = 0;
  for (int64_t length = 1; length <= std::ssize(starts); ++length) {
    const int64_t start = starts[length - 1], end = length < std::ssize(starts) ? starts[length] : std::ssize(pool);
    expect(0 <= start && start <= end && end <= std::ssize(pool) && (end - start) % length == 0,
           "'ngram_counts' does not fit the pool");
    for (int64_t at = start; at < end; at += length, ++phrase) {
      expect(phrase < columns.size(), "'ngram_indexes' has too few entries");
      if (length >= shortest && length <= longest)
        vocabulary->add(std::span(pool).subspan(at, length), columns[phrase]);
    }
  }
  return {vocabulary, *std::max_element(columns.begin(), columns.end()) + 1, node.integer("max_skip_count")};
}

Expr tf_idf(const Operation& node) {
  const bool one_row = node[0].rank() < 2;
  const Expr words = cast(one_row ? merge_axes(unsqueeze(node[0], 0), 1, 2) : node.of_rank(0, 2), DType::kString);
  const std::string_view mode = node.choice("mode", {"TF", "IDF", "TFIDF"});
  const std::vector<float>& weights = node.reals("weights");
  Expr y = emit(phrase_counter(node), {words});
  if (mode == "IDF") y = minimum(y, 1);
  if (mode != "TF" && !weights.empty()) y = y * node.builder().constant(Tensor::of({std::ssize(weights)}, weights));
  return one_row ? squeeze(y, 0) : y;
}

constexpr Operator kOperators[] = {
    {"RegexFullMatch",
     [](const Operation& node) { return emit(MatchText::compile(std::string(node.text("pattern", ""))), {node[0]}); },
     "pattern"},
    {"StringConcat", string_concat},
    {"StringNormalizer", string_normalizer, "case_change_action is_case_sensitive locale stopwords"},
    {"StringSplit", string_split, "delimiter maxsplit"},
    {"TfIdfVectorizer", tf_idf,
     "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes pool_int64s pool_strings weights"},
};

}  // namespace

Family text_operators() { return {"Text", "", kOperators}; }

}  // namespace cameo::onnx
