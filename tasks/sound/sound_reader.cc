#include "tasks/sound/sound_reader.h"

#include <cmath>
#include <mutex>
#include <numeric>

#include "tasks/sound/libraries.h"
#include "tasks/support/errors.h"

namespace cameo::tasks {
namespace {

constexpr int64_t kSamplesAtATime = 8192;

// The decoder and the resampler allocate for themselves. This is for each channel.
constexpr size_t kLibraryBytes = 1 << 20;

std::shared_ptr<soxr> make_resampler(int from, int to, int channels) {
  // soxr sets up tables that all resamplers share, and takes no lock for the first of them.
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  soxr_error_t error = nullptr;
  soxr* const resampler = libsoxr().create(from, to, channels, &error, nullptr, nullptr, nullptr);
  if (!resampler) reject("cannot resample from {} Hz to {}: {}", from, to, error);
  return {resampler, libsoxr().destroy};
}

}  // namespace

SoundReader::SoundReader(std::string_view bytes, int rate, Channels channels)
    : file_(bytes),
      rate_(rate),
      channels_(channels == Channels::kKept ? file_.channels() : 1),
      memory_(kLibraryBytes * file_.channels()),
      decoded_(kSamplesAtATime) {
  if (rate == file_.rate()) return;
  resampled_.resize((kSamplesAtATime / channels_ * rate / file_.rate() + 1) * channels_);
  resampler_ = make_resampler(file_.rate(), rate, channels_);
}

std::optional<int64_t> SoundReader::declared_frames() const {
  const std::optional<int64_t> frames = file_.declared_frames();
  return frames ? std::optional(*frames * rate_ / file_.rate()) : std::nullopt;
}

// A miswired microphone records each channel as the negative of the other, and their average is silence.
bool SoundReader::cancels_itself(std::span<const float> stereo) {
  constexpr double kLeastRatio = 16;
  const double fading = std::exp(-static_cast<double>(stereo.size()) / (2.0 * file_.rate()));
  in_phase_ *= fading;
  out_of_phase_ *= fading;
  for (size_t i = 0; i < stereo.size(); i += 2) {
    const double sum = stereo[i] + stereo[i + 1], difference = stereo[i] - stereo[i + 1];
    in_phase_ += sum * sum;
    out_of_phase_ += difference * difference;
  }
  return out_of_phase_ > kLeastRatio * in_phase_;
}

std::span<const float> SoundReader::decode() {
  const int64_t frames = file_.read(decoded_);
  const int width = file_.channels();
  const bool takes_left = width == 2 && channels_ == 1 && cancels_itself(std::span(decoded_).first(2 * frames));
  for (int64_t i = 0; width != channels_ && i < frames; ++i) {
    const float* frame = &decoded_[i * width];
    decoded_[i] = takes_left ? frame[0] : std::accumulate(frame, frame + width, 0.0F) / static_cast<float>(width);
  }
  return std::span(decoded_).first(frames * channels_);
}

std::span<const float> SoundReader::read() {
  if (!resampler_) return decode();
  while (true) {
    const std::span<const float> samples = decode();
    size_t frames = 0;
    // A null input tells soxr to give up the samples that it holds back.
    const soxr_error_t error =
        libsoxr().process(resampler_.get(), samples.empty() ? nullptr : samples.data(), samples.size() / channels_,
                          nullptr, resampled_.data(), resampled_.size() / channels_, &frames);
    if (error) reject("cannot resample the sound: {}", error);
    if (frames > 0 || samples.empty()) return std::span(resampled_).first(frames * channels_);
  }
}

}  // namespace cameo::tasks
