#pragma once

#include <span>
#include <vector>

namespace cameo::tasks {

// Turns frames of sound into the logarithms of their power in mel bands, as Whisper's features need them.
class MelFilters {
 public:
  static constexpr int kRate = 16000;
  static constexpr int kFrameSamples = 400;
  static constexpr int kHop = 160;  // A frame starts this many samples after the one before.

  explicit MelFilters(int bands);

  int bands() const { return static_cast<int>(filters_.size()); }

  // Writes bands() numbers for each frame into `log_mels`, and its level into `decibels`, where a full-scale square
  // wave has 0. There are as many frames as `decibels` has room for.
  void apply(std::span<const float> samples, std::span<float> log_mels, std::span<float> decibels) const;

 private:
  // A filter is a triangle over a few neighbouring frequencies.
  struct Filter {
    int first_bin = 0;
    std::vector<float> weights;
  };

  std::vector<Filter> filters_;
};

}  // namespace cameo::tasks
