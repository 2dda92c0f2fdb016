#include "server/http/compression.h"

#define ZLIB_CONST
#include <zlib.h>

#include <cstdlib>
#include <memory>

#include "server/core/fail.h"
#include "server/core/text.h"

namespace cameo::server {
namespace {

constexpr size_t kBlockBytes = 64 << 10;
constexpr int kZlibFormat = MAX_WBITS;
constexpr int kGzipFormat = MAX_WBITS + 16;
constexpr int kDefaultMemoryLevel = 8;

using StreamEnd = std::unique_ptr<z_stream, int (*)(z_stream*)>;

Encoding encoding_named(std::string_view name) {
  if (equal_without_case(name, "gzip")) return Encoding::kGzip;
  return equal_without_case(name, "deflate") ? Encoding::kDeflate : Encoding::kIdentity;
}

int format_of(Encoding encoding) { return encoding == Encoding::kGzip ? kGzipFormat : kZlibFormat; }

// Runs inflate or deflate for at most one block, which it appends to `output`.
int step(int (*code)(z_stream*, int), z_stream& stream, int flush, std::string& output) {
  Bytef block[kBlockBytes];
  stream.next_out = block;
  stream.avail_out = sizeof block;
  const int status = code(&stream, flush);
  output.append(reinterpret_cast<const char*>(block), sizeof block - stream.avail_out);
  return status;
}

void feed(z_stream& stream, std::string_view bytes) {
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
}

}  // namespace

std::optional<HttpResponse> decompress(HttpRequest& request, size_t max_bytes) {
  const std::string_view name = request.header("Content-Encoding").value_or("identity");
  if (equal_without_case(name, "identity")) return std::nullopt;
  const Encoding encoding = encoding_named(name);
  if (encoding == Encoding::kIdentity) return HttpResponse::error(415, "Content-Encoding must be gzip or deflate");

  z_stream stream{};
  if (inflateInit2(&stream, format_of(encoding)) != Z_OK) throw std::bad_alloc();
  const StreamEnd end(&stream, inflateEnd);
  const std::string packed = std::exchange(request.body, {});
  feed(stream, packed);
  int status = Z_OK;
  while (status == Z_OK) {
    request.count_body(packed.size() + request.body.size() + kBlockBytes);
    status = step(inflate, stream, Z_NO_FLUSH, request.body);
    if (request.body.size() > max_bytes) {
      return HttpResponse::error(413, fmt::format("the body inflates past --http-max-input-size, {} bytes", max_bytes));
    }
  }
  if (status == Z_STREAM_END && stream.avail_in == 0) return std::nullopt;
  return HttpResponse::error(400, fmt::format("the body is not one whole {} stream", name));
}

Encoding accepted_encoding(const HttpRequest& request) {
  for (const std::string_view choice : split(request.header("Accept-Encoding").value_or(""), ',')) {
    const size_t weight = choice.find("q=");
    if (weight != std::string_view::npos && std::atof(std::string(choice.substr(weight + 2)).c_str()) == 0) continue;
    const Encoding encoding = encoding_named(trimmed(choice.substr(0, choice.find(';'))));
    if (encoding != Encoding::kIdentity) return encoding;
  }
  return Encoding::kIdentity;
}

void compress(HttpResponse& response, Encoding encoding) {
  if (encoding == Encoding::kIdentity) return;
  z_stream stream{};
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, format_of(encoding), kDefaultMemoryLevel, Z_DEFAULT_STRATEGY) !=
      Z_OK) {
    throw std::bad_alloc();
  }
  const StreamEnd end(&stream, deflateEnd);
  const auto packed = std::make_shared<std::pair<std::string, MemoryReservation>>("", response.body.size());
  for (const Rope::Piece& piece : response.body.pieces()) {
    for (size_t done = 0; done < piece.bytes.size(); done += kBlockBytes) {
      feed(stream, piece.bytes.substr(done, kBlockBytes));
      while (stream.avail_in > 0) step(deflate, stream, Z_NO_FLUSH, packed->first);
    }
  }
  while (step(deflate, stream, Z_FINISH, packed->first) == Z_OK) continue;

  response.body = Rope();
  response.body.append(Rope::Piece{packed->first, packed});
  response.headers.emplace_back("Content-Encoding", encoding == Encoding::kGzip ? "gzip" : "deflate");
}

}  // namespace cameo::server
