#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "cameo/tokenizer.h"
#include "tasks/decoding/settings.h"

namespace cameo::tasks {

// Knows Whisper's tokens. The text comes first, then `end`, then the tokens that steer the model, and then the times.
struct Vocabulary {
  static constexpr int64_t kFramesPerTime = 2;  // Each time is this many frames later than the one before.

  // `settings` is the model's generation_config.json. Throws if the tokenizer is not Whisper's.
  Vocabulary(Tokenizer its_tokenizer, JsonView settings);

  bool is_text(int32_t id) const { return id < end; }
  bool is_time(int32_t id) const { return id >= first_time; }
  int64_t frame_of(int32_t time) const { return (time - first_time) * kFramesPerTime; }

  // Leaves out all tokens that are not text.
  std::string decode(std::span<const int32_t> ids) const;

  // Takes a code such as "de" or "de-CH", a name such as "German", or a token such as "<|de|>".
  int32_t language_named(std::string_view name) const;

  const Tokenizer tokenizer;
  int32_t end;
  int32_t start;
  int32_t earlier_text;
  int32_t transcribe;
  int32_t translate;
  int32_t no_speech;
  int32_t no_times;
  int32_t first_time;
  std::map<int32_t, std::string> languages;  // This gives the code of each language's token.

  TokenIds suppressed;
  TokenIds suppressed_at_first;
  std::optional<int64_t> latest_first_time;  // This counts from `first_time`.
};

}  // namespace cameo::tasks
