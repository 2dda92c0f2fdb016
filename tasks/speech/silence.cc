#include "tasks/speech/silence.h"

#include <algorithm>

namespace cameo::tasks {
namespace {

// A vowel lasts at least this long. A click does not, nor the part of a frame that reaches over from the next window.
constexpr int kVowelFrames = 5;

// This is less than the smallest step of 16 bits. whisper-tiny still makes out speech whose vowels reach only -80 dB.
constexpr float kInaudibleDecibels = -95;

// This is a sample of 10 in 32,768, which speech stays below only if it was recorded with far too little gain.
constexpr float kFaintDecibels = -70;

// Averaged over this many bands, white, pink and brown noise hold a rise of at most 3 dB for the length of a vowel.
// Speech holds about 4 dB even when such noise is 10 dB louder than it.
constexpr int64_t kBandsTogether = 8;
constexpr float kLeastRiseDecibels = 4;

bool holds_above(const std::vector<float>& decibels, float level) {
  return !std::ranges::search_n(decibels, kVowelFrames, level, std::greater()).empty();
}

}  // namespace

bool is_silent(const Spectrogram& sound, int64_t first) {
  return !holds_above(sound.decibels(first), kInaudibleDecibels);
}

bool is_faint(const Spectrogram& sound, int64_t first) { return !holds_above(sound.decibels(first), kFaintDecibels); }

bool is_steady(const Spectrogram& sound, int64_t first) {
  for (int64_t band = 0; band < sound.bands(); band += kBandsTogether) {
    const std::vector<float> decibels = sound.decibels(first, band, std::min(kBandsTogether, sound.bands() - band));
    std::vector<float> ordered = decibels;
    const auto median = ordered.begin() + std::ssize(ordered) / 2;
    std::ranges::nth_element(ordered, median);
    if (holds_above(decibels, *median + kLeastRiseDecibels)) return false;
  }
  return true;
}

}  // namespace cameo::tasks
