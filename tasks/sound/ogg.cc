#include "tasks/sound/ogg.h"

#include <algorithm>
#include <new>
#include <span>

#include "tasks/sound/decoder.h"
#include "tasks/sound/libraries.h"
#include "tasks/sound/vorbis_tables.h"

namespace cameo::tasks {
namespace {

constexpr size_t kMaxPacketBytes = 8 << 20;  // The packet of comments may hold a picture.

// A packet is copied, and each four bytes of it may be a comment, which takes 44 bytes in libvorbis.
constexpr size_t kMemoryPerPacketByte = 14;

std::string_view as_text(const unsigned char* bytes, long size) {
  return {reinterpret_cast<const char*>(bytes), static_cast<size_t>(size)};
}

// Gives the pages whose checksums are right.
class Pages {
 public:
  explicit Pages(std::string_view file) : unread_(file) { call_.sync_init(&state_); }
  Pages(const Pages&) = delete;
  ~Pages() { call_.sync_clear(&state_); }

  // Returns false at the end. The page lasts until the next call.
  bool next(ogg_page& page) {
    constexpr size_t kBytesAtATime = 64 << 10;
    for (int status = 0; (status = call_.sync_pageout(&state_, &page)) != 1;) {
      has_skipped_bytes_ |= status < 0;
      if (status < 0) continue;
      if (unread_.empty()) return false;
      checkpoint(kBytesAtATime);
      char* const buffer = call_.sync_buffer(&state_, kBytesAtATime);
      if (!buffer) throw std::bad_alloc();
      const size_t count = unread_.copy(buffer, kBytesAtATime);
      unread_.remove_prefix(count);
      call_.sync_wrote(&state_, static_cast<long>(count));
    }
    return true;
  }

  bool has_skipped_bytes() const { return has_skipped_bytes_; }

 private:
  const Libvorbis& call_ = libvorbis();
  std::string_view unread_;
  ogg_sync_state state_{};
  bool has_skipped_bytes_ = false;
};

// libsndfile 1.2.0 never frees the headers of a Vorbis file that it fails to open, and takes a file with faulty tables
// for an empty sound. So the headers are tried here first.
class VorbisHeaders {
 public:
  explicit VorbisHeaders(int serial) {
    call_.stream_init(&stream_, serial);
    call_.info_init(&info_);
    call_.comment_init(&comment_);
  }
  VorbisHeaders(const VorbisHeaders&) = delete;
  ~VorbisHeaders() {
    call_.comment_clear(&comment_);
    call_.info_clear(&info_);
    call_.stream_clear(&stream_);
  }

  bool are_whole() const { return count_ == kHeaders; }
  size_t table_bytes() const { return tables_.bytes(); }

  void read(ogg_page& page) {
    const bool is_first_page = count_ == 0;
    if (call_.stream_pagein(&stream_, &page) != 0) reject_as_damaged();
    ogg_packet packet;
    for (int status = 0; !are_whole() && (status = call_.stream_packetout(&stream_, &packet)) != 0;) {
      if (status < 0) reject_as_damaged();
      read(packet);
    }
    if (is_first_page && count_ != 1) reject_as_damaged();
  }

 private:
  // The headers are the identification, the comments and the setup. Each starts with its kind, which is 1, 3 or 5.
  static constexpr int kHeaders = 3;

  void read(ogg_packet& packet) {
    if (packet.bytes == 0 || packet.packet[0] != 2 * count_++ + 1) reject_as_damaged();
    if (are_whole()) tables_ = MemoryReservation(vorbis_table_bytes(as_text(packet.packet, packet.bytes)));
    if (call_.synthesis_headerin(&info_, &comment_, &packet) != 0) reject_as_damaged();
    if (!are_whole()) return;
    vorbis_dsp_state decoder;
    if (call_.synthesis_init(&decoder, &info_) != 0) reject_as_damaged();
    call_.dsp_clear(&decoder);
  }

  const Libvorbis& call_ = libvorbis();
  MemoryReservation tables_;
  ogg_stream_state stream_{};
  vorbis_info info_{};
  vorbis_comment comment_{};
  int count_ = 0;
};

// Follows the sizes of packets, which may go on over any number of pages, and counts the largest in the ledger.
class PacketSizes {
 public:
  size_t bytes() const { return memory_.bytes(); }

  // A page's header ends with the sizes of its segments. Each segment that is not full ends a packet.
  void read(const ogg_page& page) {
    constexpr size_t kFixedHeader = 27, kFullSegment = 255;
    for (const unsigned char segment : std::span(page.header, page.header_len).subspan(kFixedHeader)) {
      largest_ = std::max(largest_, current_ += segment);
      if (segment < kFullSegment) current_ = 0;
    }
    if (largest_ > kMaxPacketBytes) reject("the Ogg file has a packet of over {} MiB", kMaxPacketBytes >> 20);
    if (kMemoryPerPacketByte * largest_ == bytes()) return;
    memory_ = {};
    memory_ = MemoryReservation(kMemoryPerPacketByte * largest_);
  }

 private:
  size_t current_ = 0;
  size_t largest_ = 0;
  MemoryReservation memory_;
};

size_t bytes_to_decode(std::string_view file) {
  const Libvorbis& call = libvorbis();
  Pages pages(file);
  ogg_page page;
  if (!pages.next(page)) reject_as_damaged();
  const std::string_view first_packet = as_text(page.body, page.body_len);
  const bool is_vorbis = first_packet.starts_with("\1vorbis");
  if (!is_vorbis && !first_packet.starts_with("OpusHead")) reject_as_damaged();

  const int serial = call.page_serialno(&page);
  PacketSizes packets;
  VorbisHeaders headers(serial);
  bool has_ended = false;
  for (bool is_first = true; is_first || pages.next(page); is_first = false) {
    if (has_ended || call.page_serialno(&page) != serial || (!is_first && call.page_bos(&page) != 0)) {
      reject("the Ogg file has several streams, as when one is joined to another; {}", kConvertIt);
    }
    if (pages.has_skipped_bytes()) break;
    packets.read(page);
    if (is_vorbis && !headers.are_whole()) headers.read(page);
    has_ended = call.page_eos(&page) != 0;
  }
  // A tag may follow the last page.
  if ((pages.has_skipped_bytes() && !has_ended) || (is_vorbis && !headers.are_whole())) reject_as_damaged();
  return packets.bytes() + headers.table_bytes();
}

}  // namespace

MemoryReservation inspect_ogg(std::string_view file) { return MemoryReservation(bytes_to_decode(file)); }

}  // namespace cameo::tasks
