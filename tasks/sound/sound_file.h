#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "cameo/memory.h"

namespace cameo::tasks {

class SoundDecoder;

// Decodes a WAV, FLAC, MP3 or Ogg file that is in memory, at its own rate. A frame has one sample of each channel.
class SoundFile {
 public:
  static constexpr int kLowestRate = 1000, kHighestRate = 768'000;
  static constexpr int64_t kMaxHours = 24;
  static constexpr int64_t kMaxSamples = int64_t{1} << 33;  // This is a little more than a day of stereo at 48 kHz.

  // Throws if the file has another format, is damaged, or declares more than the limits allow.
  explicit SoundFile(std::string_view bytes);
  ~SoundFile();

  int rate() const;
  int channels() const;

  // A file that was written as a stream does not say how long it is.
  std::optional<int64_t> declared_frames() const;

  // Puts some whole frames at the start of `samples`, and returns their number, which is 0 at the end.
  int64_t read(std::span<float> samples);

 private:
  void check_length(int64_t frames) const;

  MemoryReservation tables_;  // This is for what the file's headers make the decoder allocate.
  std::unique_ptr<SoundDecoder> decoder_;
  int64_t frames_read_ = 0;
  bool has_ended_ = false;
};

// Returns a WAV file of 16-bit samples, made from whole frames. Samples beyond -1 and 1 are clipped.
std::string encode_wav(std::span<const float> samples, int channels, int rate);

}  // namespace cameo::tasks
