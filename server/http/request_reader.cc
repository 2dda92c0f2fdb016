#include "server/http/request_reader.h"

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/status.hpp>
#include <boost/beast/http/string_body.hpp>

#include "server/diagnostics/errors.h"
#include "server/text/text.h"

namespace cameo::server {
namespace {

namespace http = boost::beast::http;

constexpr size_t kMaxHeadBytes = 32 << 10;
constexpr size_t kMaxChunks = 100'000;

}  // namespace

struct RequestReader::Parser : http::request_parser<http::string_body> {
  size_t head_bytes = 0;
  size_t chunks = 0;
  std::function<void(uint64_t, boost::beast::string_view, boost::beast::error_code&)> count_chunk =
      [this](uint64_t, boost::beast::string_view, boost::beast::error_code&) { ++chunks; };
};

RequestReader::RequestReader(const HttpHandler& handler, size_t max_body_bytes)
    : handler_(handler), max_body_bytes_(max_body_bytes), parser_(std::make_unique<Parser>()) {
  parser_->header_limit(kMaxHeadBytes);
  parser_->body_limit(max_body_bytes);
  parser_->on_chunk_header(parser_->count_chunk);
}

RequestReader::~RequestReader() = default;

bool RequestReader::has_begun() const { return parser_->got_some(); }
bool RequestReader::keeps_alive() const { return parser_->is_done() && parser_->keep_alive(); }
bool RequestReader::is_head_request() const { return parser_->get().method() == http::verb::head; }

size_t RequestReader::read(std::string_view bytes) {
  size_t used = 0;
  while (stage_ != Stage::kDone && used < bytes.size()) {
    boost::beast::error_code error;
    const std::optional<Error> no_memory = attempt([&] {
      const size_t taken = parser_->put(boost::asio::buffer(bytes.substr(used)), error);
      used += taken;
      // Beast's own limit holds for each call alone.
      if (stage_ == Stage::kHead) parser_->head_bytes += taken;
      if (parser_->head_bytes > kMaxHeadBytes) error = http::error::header_limit;
      // Only what has come counts, so that a client cannot hold memory with a mere promise.
      request_->count_body(parser_->get().body().size());
    });
    if (no_memory) {
      refuse(HttpResponse::error(*no_memory));
    } else if (error == http::error::need_more && bytes.size() - used <= kMaxHeadBytes) {
      break;
    } else if (error == http::error::need_more || error == http::error::header_limit) {
      refuse(HttpResponse::error(431, fmt::format("the headers may have at most {} bytes", kMaxHeadBytes)));
    } else if (error == http::error::body_limit) {
      refuse(
          HttpResponse::error(413, fmt::format("the body is over --http-max-input-size, {} bytes", max_body_bytes_)));
    } else if (parser_->chunks > kMaxChunks) {
      refuse(HttpResponse::error(413, fmt::format("the body may come in at most {} chunks", kMaxChunks)));
    } else if (error) {
      refuse(HttpResponse::error(400, "the request is not HTTP/1.1: " + error.message()));
    } else if (stage_ == Stage::kHead && parser_->is_header_done()) {
      on_head();
    }
    if (!refusal_ && parser_->is_done()) {
      request_->body = std::move(parser_->get().body());
      stage_ = Stage::kDone;
    }
  }
  return used;
}

void RequestReader::on_head() {
  const auto& head = parser_->get();
  request_->method = std::string_view(head.method_string());
  request_->target = std::string_view(head.target());
  for (const auto& field : head) {
    request_->headers.emplace_back(std::string_view(field.name_string()), std::string_view(field.value()));
  }
  stage_ = Stage::kBody;
  wants_continue_ = equal_without_case(request_->header("Expect").value_or(""), "100-continue");
  if (std::optional<HttpResponse> response = handler_.screen(*request_)) refuse(std::move(*response));
}

void RequestReader::refuse(HttpResponse response) {
  refusal_ = std::move(response);
  stage_ = Stage::kDone;
  request_.reset();
  std::string().swap(parser_->get().body());
}

std::string response_head(const HttpResponse& response, bool keep_alive) {
  const std::string_view reason = http::obsolete_reason(http::int_to_status(response.status));
  std::string head = fmt::format("HTTP/1.1 {} {}\r\nContent-Length: {}\r\nConnection: {}\r\n", response.status, reason,
                                 response.body.size(), keep_alive ? "keep-alive" : "close");
  for (const auto& [name, value] : response.headers) head += fmt::format("{}: {}\r\n", name, value);
  return head + "\r\n";
}

}  // namespace cameo::server
