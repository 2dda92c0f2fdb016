#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace cameo::tasks {

inline constexpr std::string_view kSpeechRecognition = "automatic-speech-recognition";  // This is the task's name.

// These settings would change a transcript, but cameo lacks them for speech. Each is harmless at the value here.
inline constexpr std::pair<const char*, int> kSettingsThatSpeechLacks[] = {
    {"best_of", 1},   {"condition_on_prev_tokens", 0}, {"no_repeat_ngram_size", 0},
    {"num_beams", 1}, {"num_return_sequences", 1},     {"repetition_penalty", 1}};

// A Segment is a phrase with its times in seconds. The members are those of OpenAI's verbose_json, and the last four
// describe the whole window that the phrase came from.
struct Segment {
  int64_t seek = 0;  // The window starts at this hundredth of a second.
  double start = 0;
  double end = 0;
  std::string text;  // This starts with a space, in a language that has them.
  std::vector<int32_t> tokens;
  double temperature = 0;
  double avg_logprob = 0;
  double compression_ratio = 0;
  double no_speech_prob = 0;
};

// Returns a JSON list, which is what the task's output "segments" holds.
std::string to_json(std::span<const Segment> segments);

// Each turns such a list into subtitles.
std::string srt_from(std::string_view segments_json);
std::string vtt_from(std::string_view segments_json);

}  // namespace cameo::tasks
