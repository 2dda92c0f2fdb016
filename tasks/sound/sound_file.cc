#include "tasks/sound/sound_file.h"

#include <algorithm>
#include <cmath>

#include "tasks/sound/decoder.h"
#include "tasks/sound/headers.h"
#include "tasks/sound/ogg.h"

namespace cameo::tasks {
namespace {

using namespace std::string_view_literals;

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
  reject("cameo reads sound as WAV, FLAC, MP3 or Ogg, but this file {}; {}", kind, kConvertIt);
}

}  // namespace

SoundFile::SoundFile(std::string_view bytes) {
  bytes = without_tags(bytes);
  switch (format_of(bytes)) {
    case Format::kWav: decoder_ = open_wav(bytes); break;
    case Format::kFlac: decoder_ = open_flac(bytes); break;
    case Format::kMp3: decoder_ = open_mp3(bytes); break;
    case Format::kOgg: tables_ = inspect_ogg(bytes); decoder_ = open_with_libsndfile({bytes});
  }
  if (rate() < kLowestRate || rate() > kHighestRate) {
    reject("the sound has a rate of {} Hz, but must have {} to {}", rate(), kLowestRate, kHighestRate);
  }
  check_length(declared_frames().value_or(0));
}

SoundFile::~SoundFile() = default;

int SoundFile::rate() const { return decoder_->rate; }
int SoundFile::channels() const { return decoder_->channels; }
std::optional<int64_t> SoundFile::declared_frames() const { return decoder_->declared_frames; }

void SoundFile::check_length(int64_t frames) const {
  if (frames > kMaxHours * 3600 * rate()) reject("the sound is longer than the limit of {} hours", kMaxHours);
  if (frames > kMaxSamples / channels()) {
    reject("the sound has more than the limit of {} samples in its {} channels", kMaxSamples, channels());
  }
}

int64_t SoundFile::read(std::span<float> samples) {
  constexpr int64_t kWorkPerSample = 10;
  constexpr float kLoudest = 0x1p31F;  // Some programs write floats on the scale of integers.
  if (has_ended_) return 0;
  checkpoint(kWorkPerSample * std::ssize(samples));
  const int64_t frames = decoder_->read(samples);
  check_length(frames_read_ += frames);
  has_ended_ = frames == 0;
  if (has_ended_ && decoder_->has_broken_off()) {
    reject("the sound breaks off after {:.1f} seconds, where the file is damaged; {}",
           static_cast<double>(frames_read_) / rate(), kConvertIt);
  }
  if (!std::ranges::all_of(samples.first(frames * channels()), [](float x) { return std::abs(x) <= kLoudest; })) {
    reject("the sound has samples that are NaN, infinite or huge");
  }
  return frames;
}

}  // namespace cameo::tasks
