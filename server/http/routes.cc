#include "server/http/routes.h"

#include <algorithm>
#include <limits>
#include <map>

#include "server/diagnostics/errors.h"
#include "server/http/compression.h"
#include "server/http/infer_codec.h"
#include "server/http/operation_codec.h"
#include "server/http/url.h"
#include "server/logging/log.h"
#include "server/memory/eviction.h"
#include "server/metrics/prometheus.h"
#include "server/operations.h"
#include "server/text/text.h"

namespace cameo::server {
namespace {

using Fields = std::map<std::string, std::string>;
using Respond = HttpHandler::Respond;

// Holds a request that has been matched to its route, and the means to answer it.
struct Exchange {
  Service& service;
  HttpRequestPtr request;
  Fields fields;
  Respond respond;
  InferencePtr inference;  // This is made at once, so that it can be cancelled even before the body is decoded.
  std::stop_token stop;    // This is stopped when the client goes away.
};

struct Route {
  std::string_view method;  // An empty method matches any.
  std::string path;         // A part such as ":name" matches anything, and becomes the field of that name.
  Permission permission;
  std::function<void(const Exchange&)> serve;
  bool is_inference = false;
};

std::optional<Fields> match(const std::vector<std::string_view>& pattern, const std::vector<std::string_view>& parts) {
  const auto fits = [](std::string_view wanted, std::string_view part) {
    return wanted.starts_with(':') ? !part.empty() : wanted == part;
  };
  if (!std::ranges::equal(pattern, parts, fits)) return std::nullopt;
  Fields fields;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (pattern[i].starts_with(':')) fields.emplace(pattern[i].substr(1), decode_path_segment(parts[i]));
  }
  return fields;
}

class RouteTable : public HttpHandler {
 public:
  RouteTable(Service& service, std::vector<Route> routes) : service_(service), routes_(std::move(routes)) {
    for (const Route& route : routes_) patterns_.push_back(split(route.path, '/'));
  }

  Purpose purpose_of(const HttpRequest& head) const override {
    std::optional<Found> found;
    attempt([&] { found = find(head); });
    if (found && found->route->permission == Permission::kHealth) return Purpose::kHealth;
    return found && found->route->is_inference ? Purpose::kInference : Purpose::kOther;
  }

  std::optional<HttpResponse> screen(const HttpRequest& head) const override {
    std::optional<Found> found;
    const std::optional<Error> malformed = attempt([&] { found = find(head); });
    const Permission needed = found ? found->route->permission : Permission::kInfer;
    if (const auto denial = service_.access().check(needed, head.header("Authorization").value_or(""))) {
      log(Level::kWarning, "access denied", {{"path", path_of(head)}, {"error", denial->reason}});
      HttpResponse response = HttpResponse::error(denial->key_is_known ? 403 : 401, denial->reason);
      response.headers.emplace_back("WWW-Authenticate", "Bearer");
      return response;
    }
    if (malformed) return HttpResponse::error(*malformed);
    // Anyone may make a health call without a key, so it must not be able to use up the memory.
    const bool has_body = head.header("Transfer-Encoding") || head.header("Content-Length").value_or("0") != "0";
    if (needed == Permission::kHealth && head.method == "GET" && has_body) {
      return HttpResponse::error(413, "a health call has no body");
    }
    if (!found) return HttpResponse::error(404, fmt::format("no route is at {}", path_of(head)));
    if (found->route->method.empty() || found->route->method == head.method) return std::nullopt;

    HttpResponse response = HttpResponse::error(405, fmt::format("this route takes {}", found->route->method));
    response.headers.emplace_back("Allow", found->route->method);
    return response;
  }

  Cancel handle(HttpRequestPtr request, Respond respond) const override {
    // A small compressed body may inflate to a huge one, so it always goes to a helper thread.
    const size_t bytes =
        request->header("Content-Encoding") ? std::numeric_limits<size_t>::max() : request->body.bytes().size();
    Found found = *find(*request);
    const auto inference = std::make_shared<Inference>();
    const std::stop_source stop;
    service_.convert(
        bytes, [route = found.route, exchange = Exchange{service_, std::move(request), std::move(found.fields),
                                                         std::move(respond), inference, stop.get_token()}] {
          const std::optional<Error> error = attempt([&] {
            const auto refusal = decompress(*exchange.request, exchange.service.options().limits.http_body_bytes);
            refusal ? exchange.respond(*refusal) : route->serve(exchange);
          });
          if (error) exchange.respond(HttpResponse::error(*error));
        });
    return [inference, stop] {
      inference->cancel();
      stop.request_stop();
    };
  }

 private:
  struct Found {
    const Route* route;
    Fields fields;
  };

  static std::string_view path_of(const HttpRequest& request) {
    return std::string_view(request.target).substr(0, request.target.find('?'));
  }

  // Returns the first route that matches.
  std::optional<Found> find(const HttpRequest& request) const {
    const std::vector<std::string_view> parts = split(path_of(request), '/');
    for (size_t i = 0; i < routes_.size(); ++i) {
      if (std::optional<Fields> fields = match(patterns_[i], parts)) return Found{&routes_[i], std::move(*fields)};
    }
    // Triton's clients do not escape the slashes in a model's name, so a name that is a path ends up here.
    const std::string_view path = path_of(request);
    if (path.find("/../") != std::string_view::npos || path.find("/models//") != std::string_view::npos) {
      reject("{} does not name a model: a model's name is the name of one folder or file in the repository", path);
    }
    return std::nullopt;
  }

  Service& service_;
  const std::vector<Route> routes_;
  std::vector<std::vector<std::string_view>> patterns_;  // These are the segments of each route's path.
};

void send_answer(const InferencePtr& inference, std::optional<Wrapper> encoding, const Respond& respond) {
  HttpResponse response;
  if (!inference->error) {
    inference->error = attempt([&] {
      response = with_eviction([&] { return http_codec::encode(*inference); });
      if (encoding) compress(response, *encoding);
    });
  }
  if (inference->error) response = HttpResponse::error(*inference->error);
  response.commits_state = inference->transaction && !inference->error;
  response.on_end = [inference](bool was_sent) { Service::settle(*inference, was_sent); };
  respond(std::move(response));
}

void infer(const Exchange& exchange) {
  Service& service = exchange.service;
  const InferencePtr& inference = exchange.inference;
  inference->model = exchange.fields.at("name");
  if (exchange.fields.contains("version")) inference->version = exchange.fields.at("version");
  inference->traceparent = exchange.request->header("traceparent").value_or("");

  const auto decode = [&] {
    http_codec::decode(exchange.request, service.options().limits.json_depth, service.shared_memory(), *inference);
  };
  const std::optional<Wrapper> encoding = accepted_encoding(*exchange.request);
  service.infer(inference, decode, [&service, inference, encoding, respond = exchange.respond] {
    size_t bytes = inference->error ? 0 : http_codec::bytes_as_text(*inference);
    if (!inference->error && encoding) {
      for (const RequestedOutput& output : inference->requested) bytes += output.tensor.byte_size();
    }
    service.convert(bytes, [=] { send_answer(inference, encoding, respond); });
  });
}

Route operation_route(std::string_view method, std::string path, std::string_view name) {
  const Operation& operation = *std::ranges::find(operations(), name, &Operation::name);
  const auto serve = [&operation](const Exchange& exchange) {
    Service& service = exchange.service;
    const HttpRequestPtr& request = exchange.request;
    operation.perform(
        service,
        http_codec::decode(operation, exchange.fields, request->body.bytes(), service.options().limits.json_depth,
                           request->memory),
        exchange.stop,
        [&service, request, respond = exchange.respond](const Message& reply, const std::optional<Error>& error) {
          respond(error ? HttpResponse::error(*error) : http_codec::encode(reply, service.is_stopping()));
        });
  };
  return {method, std::move(path), operation.permission, serve};
}

Route absent_route(std::string path, std::string_view feature) {
  return {"", std::move(path), Permission::kInfer,
          [feature](const Exchange&) { fail(ErrorCode::kUnsupported, "cameo has no {}", feature); }};
}

std::vector<Route> health_routes() {
  return {operation_route("GET", "/v2/health/live", "ServerLive"),
          operation_route("GET", "/v2/health/ready", "ServerReady")};
}

}  // namespace

std::unique_ptr<HttpHandler> inference_routes(Service& service) {
  std::vector<Route> routes = health_routes();
  routes.push_back(operation_route("GET", "/v2/models/stats", "ModelStatistics"));
  for (const std::string model : {"/v2/models/:name", "/v2/models/:name/versions/:version"}) {
    routes.push_back({"POST", model + "/infer", Permission::kInfer, infer, /*is_inference=*/true});
    routes.push_back(operation_route("GET", model, "ModelMetadata"));
    routes.push_back(operation_route("GET", model + "/ready", "ModelReady"));
    routes.push_back(operation_route("GET", model + "/config", "ModelConfig"));
    routes.push_back(operation_route("GET", model + "/stats", "ModelStatistics"));
  }
  routes.push_back(operation_route("GET", "/v2", "ServerMetadata"));
  routes.push_back(operation_route("POST", "/v2/repository/index", "RepositoryIndex"));
  routes.push_back(operation_route("POST", "/v2/repository/models/:model_name/load", "RepositoryModelLoad"));
  routes.push_back(operation_route("POST", "/v2/repository/models/:model_name/unload", "RepositoryModelUnload"));

  const std::string system = "/v2/systemsharedmemory";
  const std::string cuda = "/v2/cudasharedmemory";
  for (const std::string region : {"", "/region/:name"}) {
    routes.push_back(operation_route("GET", system + region + "/status", "SystemSharedMemoryStatus"));
    routes.push_back(operation_route("POST", system + region + "/unregister", "SystemSharedMemoryUnregister"));
    routes.push_back(operation_route("GET", cuda + region + "/status", "CudaSharedMemoryStatus"));
    routes.push_back(operation_route("POST", cuda + region + "/unregister", "CudaSharedMemoryUnregister"));
  }
  routes.push_back(operation_route("POST", system + "/region/:name/register", "SystemSharedMemoryRegister"));
  routes.push_back(absent_route(cuda + "/region/:name/register", "CUDA shared memory"));
  routes.push_back(absent_route("/v2/trace/setting", "tracing"));
  routes.push_back(absent_route("/v2/models/:name/trace/setting", "tracing"));
  routes.push_back(absent_route("/v2/logging", "log settings at run time; use the --log-* flags"));
  return std::make_unique<RouteTable>(service, std::move(routes));
}

std::unique_ptr<HttpHandler> metrics_routes(Service& service) {
  const auto scrape = [](const Exchange& exchange) {
    const Repository& repository = exchange.service.repository();
    std::string text = prometheus_text(repository.catalog().all(), exchange.service.router().loads(),
                                       exchange.service.threads(), exchange.service.options().memory_limit);
    exchange.respond({200, {{"Content-Type", "text/plain; version=0.0.4; charset=utf-8"}}, Rope(std::move(text))});
  };
  std::vector<Route> routes = health_routes();
  routes.push_back({"GET", "/metrics", Permission::kInfer, scrape});
  return std::make_unique<RouteTable>(service, std::move(routes));
}

}  // namespace cameo::server
