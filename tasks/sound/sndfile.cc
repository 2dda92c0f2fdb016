// This file reads WAV, FLAC and Ogg, and writes WAV, through libsndfile.

#include <algorithm>
#include <cstdio>

#include "tasks/sound/decoder.h"
#include "tasks/sound/libraries.h"
#include "tasks/sound/sound_file.h"

namespace cameo::tasks {
namespace {

// Lets libsndfile read from memory, or write into memory that is large enough.
struct MemoryFile {
  static MemoryFile& of(void* self) { return *static_cast<MemoryFile*>(self); }

  static sf_count_t seek(sf_count_t offset, int whence, void* self) {
    MemoryFile& file = of(self);
    const sf_count_t base = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? file.position : file.size;
    if (offset < -base || offset > SF_COUNT_MAX - base) return -1;
    return file.position = base + offset;
  }

  static sf_count_t read(void* to, sf_count_t count, void* self) {
    MemoryFile& file = of(self);
    sf_count_t done = 0, skip = file.position;
    for (const std::string_view piece : file.pieces) {
      const sf_count_t from = std::min(skip, std::ssize(piece));
      if (done < count) done += static_cast<sf_count_t>(piece.copy(static_cast<char*>(to) + done, count - done, from));
      skip -= from;
    }
    file.position += done;
    return done;
  }

  static sf_count_t write(const void* from, sf_count_t count, void* self) {
    MemoryFile& file = of(self);
    if (count > std::ssize(file.room) - file.position) return 0;
    std::copy_n(static_cast<const char*>(from), count, file.room.data() + file.position);
    file.size = std::max(file.size, file.position += count);
    return count;
  }

  using Handle = std::unique_ptr<SNDFILE, int (*)(SNDFILE*)>;

  Handle open(int mode, SF_INFO& info) {
    for (const std::string_view piece : pieces) size += std::ssize(piece);
    SF_VIRTUAL_IO calls{[](void* self) { return of(self).size; }, seek, read, write,
                        [](void* self) { return of(self).position; }};
    return {libsndfile().open_virtual(&calls, mode, &info, this), libsndfile().close};
  }

  Pieces pieces{};
  std::span<char> room{};
  sf_count_t size = 0;
  sf_count_t position = 0;
};

class SndfileDecoder : public SoundDecoder {
 public:
  explicit SndfileDecoder(const Pieces& file) : memory_{file}, handle_(memory_.open(SFM_READ, info_)) {
    // libsndfile keeps the cause in one variable for all threads, so it cannot be told here.
    if (!handle_) reject_as_damaged();
    rate = info_.samplerate;
    channels = info_.channels;
    if (info_.frames != SF_COUNT_MAX) declared_frames = info_.frames;
  }

  int64_t read(std::span<float> samples) override {
    if (has_failed()) return 0;
    const int64_t wanted = std::ssize(samples) / channels;
    const int64_t frames = std::max<int64_t>(libsndfile().readf_float(handle_.get(), samples.data(), wanted), 0);
    frames_read_ += frames;
    return frames;
  }

  bool has_broken_off() const override {
    const int container = info_.format & SF_FORMAT_TYPEMASK;
    return has_failed() || (container == SF_FORMAT_FLAC && frames_read_ < declared_frames.value_or(0)) ||
           (container == SF_FORMAT_OGG && memory_.size - memory_.position > kMostStrayBytes);
  }

 private:
  bool has_failed() const { return libsndfile().error(handle_.get()) != SF_ERR_NO_ERROR; }

  MemoryFile memory_;
  SF_INFO info_{};
  MemoryFile::Handle handle_;
  int64_t frames_read_ = 0;
};

}  // namespace

std::unique_ptr<SoundDecoder> open_with_libsndfile(const Pieces& file) {
  return std::make_unique<SndfileDecoder>(file);
}

std::string encode_wav(std::span<const float> samples, int channels, int rate) {
  constexpr size_t kHeaderRoom = 256;
  std::string bytes(kHeaderRoom + samples.size() * sizeof(int16_t), '\0');
  if (bytes.size() > UINT32_MAX) reject("a WAV file holds at most 4 GiB");
  MemoryFile memory{.room = bytes};
  SF_INFO info{.samplerate = rate, .channels = channels, .format = SF_FORMAT_WAV | SF_FORMAT_PCM_16};
  MemoryFile::Handle handle = memory.open(SFM_WRITE, info);
  const int64_t frames = std::ssize(samples) / channels;
  if (handle) libsndfile().command(handle.get(), SFC_SET_CLIPPING, nullptr, SF_TRUE);
  if (!handle || libsndfile().writef_float(handle.get(), samples.data(), frames) != frames) {
    reject("cannot write {} channels at {} Hz as WAV", channels, rate);
  }
  handle.reset();
  bytes.resize(memory.size);
  return bytes;
}

}  // namespace cameo::tasks
