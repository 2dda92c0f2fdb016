#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "cameo/memory.h"
#include "tasks/sound/sound_file.h"

struct soxr;

namespace cameo::tasks {

// Gives a sound file's samples a few at a time, at the rate that a model needs. It resamples as librosa does.
class SoundReader {
 public:
  enum class Channels { kAveraged, kKept };

  SoundReader(std::string_view bytes, int rate, Channels channels = Channels::kAveraged);

  int channels() const { return channels_; }
  std::optional<int64_t> declared_frames() const;

  // Returns the next frames, which last until the next call. They are empty at the end.
  std::span<const float> read();

 private:
  std::span<const float> decode();
  bool cancels_itself(std::span<const float> stereo);

  SoundFile file_;
  const int rate_;
  const int channels_;
  MemoryReservation memory_;
  std::vector<float> decoded_;
  std::vector<float> resampled_;
  std::shared_ptr<soxr> resampler_;  // This is null if the file has the right rate.

  // These are the energies of the sum of two channels and of their difference, over about the last second.
  double in_phase_ = 0;
  double out_of_phase_ = 0;
};

}  // namespace cameo::tasks
