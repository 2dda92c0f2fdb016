#include "tasks/speech/vocabulary.h"

#include <algorithm>

#include "tasks/speech/languages.h"
#include "tasks/support/errors.h"
#include "tasks/support/text.h"

namespace cameo::tasks {
namespace {

// Returns "de" for "<|de|>", and any other text as it is.
std::string_view unwrapped(std::string_view token) {
  return token.starts_with("<|") && token.ends_with("|>") ? token.substr(2, token.size() - 4) : token;
}

int32_t id_of(const Tokenizer& tokenizer, std::string_view token, std::string_view older_token = {}) {
  for (int32_t id = tokenizer.size() - 1; id >= 0; --id) {
    if (tokenizer.token(id) == token || (!older_token.empty() && tokenizer.token(id) == older_token)) return id;
  }
  reject("its tokenizer has no token {}", token);
}

}  // namespace

Vocabulary::Vocabulary(Tokenizer its_tokenizer, JsonView settings)
    : tokenizer(std::move(its_tokenizer)),
      end(id_of(tokenizer, "<|endoftext|>")),
      start(id_of(tokenizer, "<|startoftranscript|>")),
      earlier_text(id_of(tokenizer, "<|startofprev|>")),
      transcribe(id_of(tokenizer, "<|transcribe|>")),
      translate(id_of(tokenizer, "<|translate|>")),
      no_speech(id_of(tokenizer, "<|nospeech|>", "<|nocaptions|>")),
      no_times(id_of(tokenizer, "<|notimestamps|>")),
      first_time(no_times + 1),
      suppressed(read_token_ids(settings["suppress_tokens"])),
      suppressed_at_first(read_token_ids(settings["begin_suppress_tokens"])) {
  if (!std::ranges::is_sorted(std::array{1, end, start, start + 2, translate, earlier_text, no_speech, no_times})) {
    reject("its special tokens are not in Whisper's order");
  }
  for (int32_t id = start + 1; id < translate; ++id) languages[id] = unwrapped(tokenizer.token(id));
  if (const JsonView latest = settings["max_initial_timestamp_index"]) {
    latest_first_time = std::clamp<int64_t>(latest.integer(), 0, INT32_MAX);
  }
}

std::string Vocabulary::decode(std::span<const int32_t> ids) const {
  TokenIds text;
  std::ranges::copy_if(ids, std::back_inserter(text), [&](int32_t id) { return is_text(id); });
  return tokenizer.decode(text);
}

int32_t Vocabulary::language_named(std::string_view name) const {
  std::string_view code = unwrapped(name.substr(0, name.find_first_of("-_")));
  for (const Language& language : kLanguages) {
    if (equal_without_case(name, language.name)) code = language.code;
  }
  for (const auto& [id, own_code] : languages) {
    if (equal_without_case(code, own_code)) return id;
  }
  reject("the model knows no language '{}'; give a code such as 'en' or 'de'", printable(name));
}

}  // namespace cameo::tasks
