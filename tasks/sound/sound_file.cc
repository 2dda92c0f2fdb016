#include "tasks/sound/sound_file.h"

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "tasks/sound/libraries.h"
#include "tasks/sound/vorbis_headers.h"
#include "tasks/support/errors.h"

namespace cameo::tasks {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kCure = "convert it with: ffmpeg -i FILE sound.flac";

// Lets libsndfile read from memory, or write into memory that is large enough.
struct MemoryFile {
  static MemoryFile& of(void* self) { return *static_cast<MemoryFile*>(self); }

  static sf_count_t seek(sf_count_t offset, int whence, void* self) {
    MemoryFile& file = of(self);
    const sf_count_t base = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? file.position : file.size;
    if (offset < -base || offset > SF_COUNT_MAX - base || (whence == SEEK_END && file.hides_end)) return -1;
    return file.position = base + offset;
  }

  static sf_count_t read(void* to, sf_count_t count, void* self) {
    MemoryFile& file = of(self);
    count = std::min(count, file.size - file.position);
    if (count <= 0) return 0;
    std::copy_n(file.bytes.data() + file.position, count, static_cast<char*>(to));
    file.position += count;
    return count;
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
    SF_VIRTUAL_IO calls{[](void* self) { return of(self).size; }, seek, read, write,
                        [](void* self) { return of(self).position; }};
    return {libsndfile().open_virtual(&calls, mode, &info, this), libsndfile().close};
  }

  std::span<const char> bytes;
  sf_count_t size = 0;  // The file has this many of them so far.
  bool hides_end = false;
  std::span<char> room;
  sf_count_t position = 0;
};

// An ID3 tag gives its size in four bytes of seven bits, and may be followed by a footer and by padding.
std::string_view without_tags(std::string_view bytes) {
  constexpr size_t kHeader = 10;
  while (bytes.starts_with("ID3") && bytes.size() > kHeader) {
    size_t size = 0;
    for (const char byte : bytes.substr(6, 4)) size = size << 7 | (byte & 0x7F);
    const bool has_footer = (bytes[5] & 0x10) != 0;
    bytes.remove_prefix(std::min(bytes.find_first_not_of('\0', kHeader * (1 + has_footer) + size), bytes.size()));
  }
  return bytes;
}

enum class Format { kWav, kFlac, kMp3, kOgg };

// libsndfile has a score of other readers, and this keeps strangers' files away from them.
Format format_of(std::string_view bytes) {
  const auto has = [&](size_t offset, std::string_view mark) {
    return bytes.size() >= offset && bytes.substr(offset).starts_with(mark);
  };
  if ((has(0, "RIFF") || has(0, "RIFX") || has(0, "RF64")) && has(8, "WAVE")) return Format::kWav;
  if (has(0, "fLaC")) return Format::kFlac;
  if (has(0, "OggS")) return Format::kOgg;
  // A frame of MPEG starts with eleven set bits. AAC has them too, but names no layer.
  const bool is_frame = has(0, "\xFF") && bytes.size() > 1 && (bytes[1] & 0xE0) == 0xE0;
  if (is_frame && (bytes[1] & 0x06) != 0) return Format::kMp3;

  if (bytes.empty()) reject("the sound file is empty");
  const std::string_view kind = has(4, "ftyp")               ? "is MP4 or M4A"
                                : has(0, "\x1A\x45\xDF\xA3") ? "is WebM or Matroska"
                                : has(0, "FORM")             ? "is AIFF"
                                : is_frame                   ? "is AAC"sv
                                                             : "is none of those"sv;
  reject("cameo reads sound as WAV, FLAC, MP3 or Ogg, but this file {}; {}", kind, kCure);
}

}  // namespace

struct SoundFile::State {
  explicit State(std::string_view bytes)
      : format(format_of(bytes)),
        // Given the size of an MP3 with no count of its frames, libsndfile guesses one, and stops reading there.
        memory{bytes, std::ssize(bytes), format == Format::kMp3} {
    if (format != Format::kOgg || !has_damaged_vorbis_headers(bytes)) handle = memory.open(SFM_READ, info);
  }

  void check_length(int64_t frames) const {
    if (frames > kMaxHours * 3600 * info.samplerate)
      reject("the sound is longer than the limit of {} hours", kMaxHours);
    if (frames > kMaxSamples / info.channels) {
      reject("the sound has more than the limit of {} samples in its {} channels", kMaxSamples, info.channels);
    }
  }

  // Decoders stop early at damage, or at the end of the first of several joined files, and the rest would be lost.
  void check_end() const {
    constexpr int64_t kMostBytesOfTags = 4 << 10;
    const bool is_short = format == Format::kFlac && info.frames != SF_COUNT_MAX && frames_read < info.frames;
    const bool has_rest =
        (format == Format::kMp3 || format == Format::kOgg) && memory.size - memory.position > kMostBytesOfTags;
    // An MP3 that was recorded from a stream ends in the middle of a frame.
    const bool has_failed = format != Format::kMp3 && libsndfile().error(handle.get()) != SF_ERR_NO_ERROR;
    if (!is_short && !has_rest && !has_failed) return;
    reject("the sound breaks off after {:.1f} seconds, where the file is damaged or joined to another; {}",
           static_cast<double>(frames_read) / info.samplerate, kCure);
  }

  const Format format;
  MemoryFile memory;
  SF_INFO info{};
  MemoryFile::Handle handle{nullptr, nullptr};
  int64_t frames_read = 0;
  bool has_ended = false;  // The MP3 decoder can crash if it is read again after it has failed.
};

SoundFile::SoundFile(std::string_view bytes) : state_(std::make_unique<State>(without_tags(bytes))) {
  // libsndfile keeps the cause in one variable for all threads, so it cannot be told here.
  if (!state_->handle) reject("the sound file is damaged, or has a codec that cameo lacks; {}", kCure);
  if (rate() < kLowestRate || rate() > kHighestRate) {
    reject("the sound has a rate of {} Hz, but must have {} to {}", rate(), kLowestRate, kHighestRate);
  }
  state_->check_length(declared_frames().value_or(0));
}

SoundFile::~SoundFile() = default;

int SoundFile::rate() const { return state_->info.samplerate; }
int SoundFile::channels() const { return state_->info.channels; }

std::optional<int64_t> SoundFile::declared_frames() const {
  return state_->info.frames == SF_COUNT_MAX ? std::nullopt : std::optional(state_->info.frames);
}

int64_t SoundFile::read(std::span<float> samples) {
  constexpr int64_t kWorkPerSample = 10;
  constexpr float kLoudest = 0x1p31F;  // Some programs write floats on the scale of integers.
  // libsndfile drops the whole of a read that meets a broken frame of an MP3, so those reads are short.
  constexpr int64_t kMp3Granule = 576;
  State& state = *state_;
  if (state.has_ended) return 0;
  const int64_t wanted =
      std::min(std::ssize(samples) / channels(), state.format == Format::kMp3 ? kMp3Granule : INT64_MAX);
  checkpoint(kWorkPerSample * wanted * channels());
  const int64_t frames = std::max<int64_t>(libsndfile().readf_float(state.handle.get(), samples.data(), wanted), 0);
  state.check_length(state.frames_read += frames);
  state.has_ended = frames == 0 || libsndfile().error(state.handle.get()) != SF_ERR_NO_ERROR;
  if (state.has_ended) state.check_end();
  if (!std::ranges::all_of(samples.first(frames * channels()), [](float x) { return std::abs(x) <= kLoudest; })) {
    reject("the sound has samples that are NaN, infinite or huge");
  }
  return frames;
}

std::string encode_wav(std::span<const float> samples, int channels, int rate) {
  constexpr size_t kHeaderRoom = 256;
  std::string bytes(kHeaderRoom + samples.size() * sizeof(int16_t), '\0');
  if (bytes.size() > UINT32_MAX) reject("a WAV file holds at most 4 GiB");
  MemoryFile memory{.bytes = bytes, .room = bytes};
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
