#include "tasks/speech/spectrogram.h"

#include <algorithm>
#include <cmath>

#include "tasks/sound/sound_reader.h"
#include "tasks/support/errors.h"

namespace cameo::tasks {
namespace {

constexpr int64_t kHop = MelFilters::kHop;
constexpr int64_t kWindowSamples = Spectrogram::kWindowFrames * kHop;

// A frame is centred on its time, so the sound is mirrored for this many samples at each end.
constexpr int64_t kMargin = MelFilters::kFrameSamples / 2;

}  // namespace

MelFilters Spectrogram::filters_for(JsonView config) {
  const std::pair<std::string_view, int64_t> kUsual[] = {{"sampling_rate", MelFilters::kRate},
                                                         {"n_fft", MelFilters::kFrameSamples},
                                                         {"hop_length", kHop},
                                                         {"chunk_length", kWindowFrames / kFramesPerSecond},
                                                         {"padding_value", 0},
                                                         {"dither", 0}};
  for (const auto& [key, usual] : kUsual) {
    if (config[key].number(usual) != usual) fail(ErrorCode::kUnsupported, "cameo needs '{}' to be {}", key, usual);
  }
  constexpr int64_t kUsualBands = 80, kMaxBands = 256;
  const int64_t bands = config["feature_size"].integer(kUsualBands);
  if (bands < 1 || bands > kMaxBands) reject("'feature_size' must be from 1 to {}", kMaxBands);
  return MelFilters(static_cast<int>(bands));
}

Spectrogram::Spectrogram(std::string_view sound_file, const MelFilters& filters)
    : bands_(filters.bands()), highest_(-INFINITY) {
  SoundReader sound(sound_file, MelFilters::kRate);
  // A sound whose features will not fit is best refused before it is decoded.
  static_cast<void>(MemoryReservation(sound.declared_frames().value_or(0) / kHop * bands_ * sizeof(float)));

  std::vector<float> pending(kMargin);
  const auto fill_window = [&] {
    while (std::ssize(pending) < kWindowSamples + 2 * kMargin) {
      const std::span<const float> more = sound.read();
      if (more.empty()) return false;
      pending.insert(pending.end(), more.begin(), more.end());
      samples_ += std::ssize(more);
    }
    return true;
  };
  bool is_full = fill_window();
  if (samples_ < kWindowSamples) pending.resize(kMargin + kWindowSamples);
  std::reverse_copy(pending.begin() + kMargin + 1, pending.begin() + 2 * kMargin + 1, pending.begin());
  for (; is_full; is_full = fill_window()) {
    add_block(pending, kWindowFrames, filters);
    pending.erase(pending.begin(), pending.begin() + kWindowSamples);
  }

  pending.resize(pending.size() + kMargin);
  std::reverse_copy(pending.end() - 2 * kMargin - 1, pending.end() - kMargin - 1, pending.end() - kMargin);
  const int64_t left = (std::ssize(pending) - 2 * kMargin) / kHop;
  for (int64_t first = 0; first < left; first += kWindowFrames) {
    add_block(std::span(pending).subspan(first * kHop), std::min(left - first, kWindowFrames), filters);
  }
}

void Spectrogram::add_block(std::span<const float> samples, int64_t frames, const MelFilters& filters) {
  Block block{Tensor(DType::kFloat32, {frames, bands_}), Tensor(DType::kFloat32, {frames})};
  filters.apply(samples, block.log_mels.values<float>(), block.decibels.values<float>());
  highest_ = std::max(highest_, std::ranges::max(block.log_mels.values<float>()));
  stored_frames_ += frames;
  blocks_.push_back(std::move(block));
}

std::span<const float> Spectrogram::log_mels(int64_t frame) const {
  return blocks_[frame / kWindowFrames].log_mels.values<float>().subspan(frame % kWindowFrames * bands_, bands_);
}

Tensor Spectrogram::window(int64_t first) const {
  Tensor window = Tensor::zeros(DType::kFloat32, {1, bands_, kWindowFrames});
  const std::span<float> features = window.values<float>();
  for (int64_t frame = first; frame < std::min(first + kWindowFrames, stored_frames_); ++frame) {
    for (int64_t band = 0; const float log_mel : log_mels(frame)) {
      features[band++ * kWindowFrames + frame - first] = (floored(log_mel) + 4) / 4;  // This is roughly from -1 to 1.
    }
  }
  return window;
}

std::vector<float> Spectrogram::decibels(int64_t first) const {
  std::vector<float> levels;
  for (int64_t frame = first; frame < std::min(first + kWindowFrames, frames()); ++frame) {
    levels.push_back(blocks_[frame / kWindowFrames].decibels.values<float>()[frame % kWindowFrames]);
  }
  return levels;
}

std::vector<float> Spectrogram::decibels(int64_t first, int64_t first_band, int64_t count) const {
  std::vector<float> levels;
  for (int64_t frame = first; frame < std::min(first + kWindowFrames, frames()); ++frame) {
    float sum = 0;
    for (const float log_mel : log_mels(frame).subspan(first_band, count)) sum += floored(log_mel);
    levels.push_back(10 * sum / static_cast<float>(count));
  }
  return levels;
}

}  // namespace cameo::tasks
