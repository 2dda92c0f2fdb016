#include "tasks/sound/vorbis_headers.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <new>

#include "tasks/sound/libraries.h"

namespace cameo::tasks {
namespace {

constexpr int kHeaders = 3;
constexpr size_t kMaxHeaderBytes = 8 << 20;  // The second header may hold a picture.

// Reads the headers of the stream whose first page is `page`.
bool has_whole_headers(ogg_sync_state& pages, ogg_page& page) {
  const Libvorbis& call = libvorbis();
  ogg_stream_state stream;
  vorbis_info info;
  vorbis_comment comment;
  call.stream_init(&stream, call.page_serialno(&page));
  call.info_init(&info);
  call.comment_init(&comment);
  const absl::Cleanup clear = [&] {
    call.comment_clear(&comment);
    call.info_clear(&info);
    call.stream_clear(&stream);
  };

  int headers = 0;
  for (bool is_first = true; is_first || call.sync_pageout(&pages, &page) == 1; is_first = false) {
    if (call.stream_pagein(&stream, &page) != 0) continue;  // The page is of another stream.
    ogg_packet packet;
    for (int status = 0; headers < kHeaders && (status = call.stream_packetout(&stream, &packet)) != 0; ++headers) {
      if (status < 0 || call.synthesis_headerin(&info, &comment, &packet) != 0) return false;
    }
    if (is_first && headers != 1) return false;
    if (headers == kHeaders || stream.e_o_s) break;
  }
  return headers == kHeaders;
}

}  // namespace

bool has_damaged_vorbis_headers(std::string_view ogg_file) {
  const Libvorbis& call = libvorbis();
  ogg_sync_state pages;
  call.sync_init(&pages);
  const absl::Cleanup clear = [&] { call.sync_clear(&pages); };
  const std::string_view start = ogg_file.substr(0, kMaxHeaderBytes);
  char* const buffer = call.sync_buffer(&pages, std::ssize(start));
  if (!buffer) throw std::bad_alloc();
  std::ranges::copy(start, buffer);
  call.sync_wrote(&pages, std::ssize(start));

  ogg_page page;
  if (call.sync_pageout(&pages, &page) != 1) return true;
  const std::string_view body(reinterpret_cast<const char*>(page.body), page.body_len);
  return body.starts_with("\1vorbis") && !has_whole_headers(pages, page);
}

}  // namespace cameo::tasks
