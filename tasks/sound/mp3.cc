// libsndfile reads MP3 through mpg123 too, but lets it write notes to standard error, guesses a length at which it then
// stops, and reads only the first of several joined files.

#include <new>
#include <tuple>
#include <utility>

#include "tasks/sound/decoder.h"
#include "tasks/sound/libraries.h"

namespace cameo::tasks {
namespace {

class Mp3Decoder : public SoundDecoder {
 public:
  explicit Mp3Decoder(std::string_view file) : unread_(file), handle_(call_.create(nullptr, nullptr), call_.destroy) {
    if (!handle_) throw std::bad_alloc();
    mpg123_handle* const handle = handle_.get();
    call_.param(handle, MPG123_FLAGS, MPG123_QUIET | MPG123_FORCE_FLOAT | MPG123_GAPLESS | MPG123_SKIP_ID3V2, 0);
    call_.param(handle, MPG123_RESYNC_LIMIT, kMostStrayBytes, 0);
    // A file that cannot seek has no size, from which mpg123 would guess a length.
    call_.replace_reader_handle(
        handle, take, [](void*, off_t, int) { return off_t{-1}; }, nullptr);
    if (call_.open_handle(handle, &unread_) != MPG123_OK) reject_as_damaged();
    std::tie(rate, channels) = format();
    if (const int64_t frames = call_.length(handle); frames > 0) declared_frames = frames;
  }

  int64_t read(std::span<float> samples) override {
    const size_t frame_bytes = channels * sizeof(float);
    size_t bytes = 0;
    while (bytes == 0 && !has_ended_) {
      if (is_format_new_ && format() != std::pair(rate, channels)) {
        reject("the MP3 changes its rate or channels, where it is damaged or joined to another; {}", kConvertIt);
      }
      const int status = call_.read(handle_.get(), samples.data(), samples.size() / channels * frame_bytes, &bytes);
      is_format_new_ = status == MPG123_NEW_FORMAT;
      // mpg123 can crash if it is read again after it has failed.
      has_ended_ = status != MPG123_OK && !is_format_new_;
    }
    return static_cast<int64_t>(bytes / frame_bytes);
  }

  // A failure at the very end is no loss. An MP3 that was recorded from a stream ends in the middle of a frame.
  bool has_broken_off() const override { return !unread_.empty(); }

 private:
  static ssize_t take(void* bytes, void* to, size_t count) {
    std::string_view& unread = *static_cast<std::string_view*>(bytes);
    count = unread.copy(static_cast<char*>(to), count);
    unread.remove_prefix(count);
    return static_cast<ssize_t>(count);
  }

  std::pair<int, int> format() const {
    long hertz = 0;
    int count = 0, encoding = 0;
    if (call_.getformat(handle_.get(), &hertz, &count, &encoding) != MPG123_OK || encoding != MPG123_ENC_FLOAT_32) {
      reject_as_damaged();
    }
    return {static_cast<int>(hertz), count};
  }

  const Libmpg123& call_ = libmpg123();
  std::string_view unread_;
  std::unique_ptr<mpg123_handle, void (*)(mpg123_handle*)> handle_;
  bool is_format_new_ = false;
  bool has_ended_ = false;
};

}  // namespace

std::unique_ptr<SoundDecoder> open_mp3(std::string_view file) { return std::make_unique<Mp3Decoder>(file); }

}  // namespace cameo::tasks
