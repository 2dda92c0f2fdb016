#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "tasks/support/errors.h"

namespace cameo::tasks {

// A SoundDecoder is a library's reader of one kind of sound file. SoundFile chooses it, and keeps it within the limits.
class SoundDecoder {
 public:
  virtual ~SoundDecoder() = default;

  // Puts some whole frames at the start of `samples`, and returns their number. It is not called again after it has
  // returned 0.
  virtual int64_t read(std::span<float> samples) = 0;

  // After the last read, this returns whether some of the sound was left unread.
  virtual bool has_broken_off() const = 0;

  int rate = 0;
  int channels = 0;
  std::optional<int64_t> declared_frames;
};

// A file is given as pieces that follow each other, so that its header can be mended without a copy of the rest.
using Pieces = std::array<std::string_view, 3>;

std::unique_ptr<SoundDecoder> open_with_libsndfile(const Pieces& file);
std::unique_ptr<SoundDecoder> open_mp3(std::string_view file);

// Up to this many bytes that are neither sound nor a known tag may follow a sound.
inline constexpr int64_t kMostStrayBytes = 4 << 10;

inline constexpr std::string_view kConvertIt = "convert it with: ffmpeg -i FILE sound.flac";

[[noreturn]] inline void reject_as_damaged() {
  reject("the sound file is damaged, or has a codec that cameo lacks; {}", kConvertIt);
}

}  // namespace cameo::tasks
