#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

#include "cameo/tensor.h"
#include "tasks/speech/mel_filters.h"
#include "tasks/support/json_view.h"

namespace cameo::tasks {

// Holds Whisper's features for a sound of any length, as transformers' WhisperFeatureExtractor makes them.
class Spectrogram {
 public:
  static constexpr int64_t kFramesPerSecond = MelFilters::kRate / MelFilters::kHop;
  static constexpr int64_t kWindowFrames = 30 * kFramesPerSecond;  // The model hears this much at a time.

  // Reads a preprocessor_config.json. Throws if it asks for other features than Whisper's usual ones.
  static MelFilters filters_for(JsonView config);

  // Decodes the file, and keeps none of its samples.
  Spectrogram(std::string_view sound_file, const MelFilters& filters);

  double seconds() const { return static_cast<double>(samples_) / MelFilters::kRate; }
  int64_t bands() const { return bands_; }
  int64_t frames() const { return samples_ / MelFilters::kHop; }

  // Returns the window that starts at this frame, with the shape [1, bands, kWindowFrames].
  Tensor window(int64_t first) const;

  // Returns the level of each frame of that window, up to the end of the sound.
  std::vector<float> decibels(int64_t first) const;

  // Likewise for the mean level of these bands, as the model hears them. Only its changes mean anything.
  std::vector<float> decibels(int64_t first, int64_t first_band, int64_t count) const;

 private:
  struct Block {
    Tensor log_mels;  // This has a row for each frame.
    Tensor decibels;
  };

  void add_block(std::span<const float> samples, int64_t frames, const MelFilters& filters);

  // The features span 80 dB below the loudest of the whole sound.
  float floored(float log_mel) const { return std::max(log_mel, highest_ - 8); }
  std::span<const float> log_mels(int64_t frame) const;

  int64_t bands_;
  int64_t samples_ = 0;
  int64_t stored_frames_ = 0;  // This includes the silence that pads a short sound to one window.
  std::vector<Block> blocks_;  // Each but the last has kWindowFrames.
  float highest_;
};

}  // namespace cameo::tasks
