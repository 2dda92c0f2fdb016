#include "tasks/sound/headers.h"

#include <algorithm>
#include <cstring>

namespace cameo::tasks {
namespace {

using namespace std::string_view_literals;

constexpr int kMaxBlocks = 1024;  // This limits a WAV's chunks before its samples, and a FLAC's blocks of metadata.

[[noreturn]] void reject_as_joined() { reject("the file holds one sound joined to another; give each by itself"); }

std::string_view after(std::string_view bytes, size_t count) { return bytes.substr(std::min(count, bytes.size())); }

uint64_t number_in(std::string_view bytes, bool is_big_endian) {
  uint64_t number = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    number = number << 8 | static_cast<uint8_t>(bytes[is_big_endian ? i : bytes.size() - 1 - i]);
  }
  return number;
}

// A chunk starts with four letters and with its size.
constexpr size_t kChunkHeader = 8;

bool starts_with_chunk_or_tag(std::string_view bytes, bool is_big_endian) {
  if (bytes.starts_with("ID3") || bytes.starts_with("APETAGEX")) return true;
  return bytes.size() >= kChunkHeader && number_in(bytes.substr(4, 4), is_big_endian) <= bytes.size() - kChunkHeader &&
         std::ranges::all_of(bytes.substr(0, 4), [](char letter) { return letter >= ' ' && letter <= '~'; });
}

// A program that writes to a pipe, or a recorder that loses power, leaves 0 or an early count as the samples' size.
bool has_samples_beyond(uint64_t size, std::string_view samples, bool is_big_endian) {
  const std::string_view rest = after(samples, size);
  if (rest.starts_with("RIFF")) reject_as_joined();
  // An odd size should be followed by a byte of padding, but some programs leave that out.
  if (starts_with_chunk_or_tag(rest, is_big_endian) || starts_with_chunk_or_tag(after(rest, size % 2), is_big_endian)) {
    return false;
  }
  return std::ssize(rest) > (size == 0 ? 0 : kMostStrayBytes);
}

}  // namespace

std::unique_ptr<SoundDecoder> open_wav(std::string_view file) {
  constexpr uint64_t kMp3Codec = 0x55;
  const bool is_big_endian = file.starts_with("RIFX");
  uint64_t codec = 0;
  std::string_view size_field, rest = after(file, 12);
  for (int chunks = 0; !rest.starts_with("data"); ++chunks) {
    // libsndfile can find its way in some files whose chunks do not line up.
    if (rest.size() < kChunkHeader) return open_with_libsndfile({file});
    if (chunks == kMaxBlocks) reject("the WAV file has more than {} chunks before its samples", kMaxBlocks);
    const std::string_view body = after(rest, kChunkHeader).substr(0, number_in(rest.substr(4, 4), is_big_endian));
    if (rest.starts_with("fmt ")) codec = number_in(body.substr(0, 2), is_big_endian);
    if (rest.starts_with("ds64") && file.starts_with("RF64") && body.size() >= 16) size_field = body.substr(8, 8);
    rest = after(rest, kChunkHeader + body.size() + body.size() % 2);
  }
  if (rest.size() < kChunkHeader) reject_as_damaged();
  if (size_field.empty()) size_field = rest.substr(4, 4);

  const std::string_view samples = after(rest, kChunkHeader);
  const uint64_t size = number_in(size_field, is_big_endian);
  const bool is_understated = has_samples_beyond(size, samples, is_big_endian);
  if (codec == kMp3Codec) return open_mp3(is_understated ? samples : samples.substr(0, size));
  if (!is_understated) return open_with_libsndfile({file});
  if (size_field.size() == 4 && samples.size() > UINT32_MAX) reject("a WAV file holds at most 4 GiB; {}", kConvertIt);
  // libsndfile cuts a size that is too large down to the end of the file.
  const std::string_view huge = "\xFF\xFF\xFF\xFF\xFF\0\0\0"sv.substr(0, size_field.size());
  const size_t place = size_field.data() - file.data();
  return open_with_libsndfile({file.substr(0, place), huge, file.substr(place + huge.size())});
}

// libFLAC would copy each picture, comment and table into memory, so it is shown only the block that describes the
// stream. A block starts with a bit that marks the last one, seven bits for its kind, and three bytes for its size.
std::unique_ptr<SoundDecoder> open_flac(std::string_view file) {
  constexpr std::string_view kStart = "fLaC\0\0\0\x22"sv, kStartOfOnlyBlock = "fLaC\x80\0\0\x22"sv;
  if (!file.starts_with(kStart) && !file.starts_with(kStartOfOnlyBlock)) reject_as_damaged();
  std::string_view rest = file.substr(4);
  bool was_last = false;
  for (int blocks = 0; !was_last; ++blocks) {
    if (rest.size() < 4) reject_as_damaged();
    if (blocks == kMaxBlocks) reject("the FLAC file has more than {} blocks of metadata", kMaxBlocks);
    was_last = (rest[0] & 0x80) != 0;
    const size_t size = 4 + number_in(rest.substr(1, 3), /*is_big_endian=*/true);
    if (size > rest.size()) reject_as_damaged();
    rest.remove_prefix(size);
  }
  // libsndfile would stop at the length of the first file, with no error.
  for (const std::string_view start : {kStart, kStartOfOnlyBlock}) {
    if (memmem(rest.data(), rest.size(), start.data(), start.size())) reject_as_joined();
  }
  return open_with_libsndfile({kStartOfOnlyBlock, file.substr(kStart.size(), kStart.back()), rest});
}

}  // namespace cameo::tasks
