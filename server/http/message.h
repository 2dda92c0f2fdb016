#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cameo/error.h"
#include "server/http/body.h"
#include "server/transport/rope.h"

namespace cameo::server {

using HttpHeaders = std::vector<std::pair<std::string, std::string>>;

struct HttpRequest {
  std::string method;
  std::string target;
  HttpHeaders headers;
  RequestBody body;
  MemoryTally memory;  // This counts the headers, and whatever is parsed from the body and kept with the request.

  // Names match without case.
  std::optional<std::string_view> header(std::string_view name) const;
};

using HttpRequestPtr = std::shared_ptr<HttpRequest>;

struct HttpResponse {
  int status = 200;
  HttpHeaders headers;
  Rope body;
  std::function<void(bool was_sent)> on_end;  // Called when the last byte has been written, or never will be.
  bool is_counted = false;                    // The body counts itself against the memory limit.
  bool commits_state = false;                 // Sending it advances a sequence.

  static HttpResponse json(std::string text, int status = 200);
  static HttpResponse error(int status, std::string_view message);
  static HttpResponse error(const Error& error);
};

class HttpHandler {
 public:
  using Respond = std::function<void(HttpResponse)>;
  using Cancel = std::function<void()>;

  enum class Purpose { kHealth, kInference, kOther };

  virtual ~HttpHandler() = default;

  // A server that is past one of its limits uses this to choose the requests that it still serves.
  virtual Purpose purpose_of(const HttpRequest& head) const = 0;

  // Sees each request before its body is read, and may answer it there.
  virtual std::optional<HttpResponse> screen(const HttpRequest& head) const = 0;

  // Must not block, and must respond once, from any thread. The result, if any, is called when the client goes away.
  virtual Cancel handle(HttpRequestPtr request, Respond respond) const = 0;
};

}  // namespace cameo::server
