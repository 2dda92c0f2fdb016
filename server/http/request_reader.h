#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>

#include "server/http/message.h"

namespace cameo::server {

// Parses one request from bytes as they come, and knows nothing of sockets.
class RequestReader {
 public:
  enum class Stage { kHead, kBody, kDone };

  RequestReader(const HttpHandler& handler, size_t max_body_bytes);
  ~RequestReader();

  // Returns how many bytes it used. Offer the others again, with more.
  size_t read(std::string_view bytes);

  Stage stage() const { return stage_; }
  bool has_begun() const;

  // True once, if the client is waiting to be told to send the body.
  bool take_continue() { return std::exchange(wants_continue_, false); }

  // When done, there is a refusal or else a request.
  std::optional<HttpResponse>& refusal() { return refusal_; }
  HttpRequestPtr take_request() { return std::move(request_); }

  // Whether another request may follow on the connection.
  bool keeps_alive() const;

  bool is_head_request() const;

 private:
  struct Parser;

  void on_head();
  void refuse(HttpResponse response);

  const HttpHandler& handler_;
  const size_t max_body_bytes_;
  const std::unique_ptr<Parser> parser_;
  Stage stage_ = Stage::kHead;
  bool wants_continue_ = false;
  HttpRequestPtr request_ = std::make_shared<HttpRequest>();
  std::optional<HttpResponse> refusal_;
};

// The status line and the headers.
std::string response_head(const HttpResponse& response, bool keep_alive);

}  // namespace cameo::server
