#include <absl/strings/escaping.h>

#include <algorithm>
#include <ctime>

#include "server/http/tasks/task_call.h"
#include "server/http/tasks/task_routes.h"
#include "tasks/support/errors.h"
#include "tasks/support/text.h"

namespace cameo::server {
namespace {

// The SDK retries every status from 500 up, so what cameo will never support is a 400.
HttpResponse refuse(int status, std::string_view message) {
  if (status == 501) status = 400;
  JsonWriter json;
  json.object([&] {
    json.key("error").object([&] {
      json.member("message", printable(message));
      json.member("type", status == 429   ? "rate_limit_error"
                          : status >= 500 ? "server_error"
                                          : "invalid_request_error");
      json.key("param").Null();
      json.key("code");
      status == 404   ? json.string("model_not_found")
      : status == 401 ? json.string("invalid_api_key")
                      : void(json.Null());
    });
  });
  return HttpResponse::json(json.take(), status);
}

void write_model(JsonWriter& json, const std::string& name, std::time_t created) {
  json.object([&] {
    json.member("id", name);
    json.member("object", "model");
    json.key("created").Int64(created);
    json.member("owned_by", "cameo");
  });
}

// A model counts if a request for it would be served, if need be after a load on demand.
std::vector<std::string> served_names(const Repository& repository) {
  std::vector<std::string> names = repository.names();
  std::erase_if(names, [&](const std::string& name) { return !repository.is_ready(name, ""); });
  return names;
}

void list_models(const Exchange& exchange, std::time_t created) {
  const std::vector<std::string> names = served_names(exchange.service.repository());
  respond_with(exchange, [&](JsonWriter& json) {
    json.object([&] {
      json.member("object", "list");
      json.key("data").array(names.size(), [&](size_t i) { write_model(json, names[i], created); });
    });
  });
}

void show_model(const Exchange& exchange, std::time_t created) {
  const std::string name = name_in_path(exchange);
  if (!exchange.service.repository().is_ready(name, "")) fail(ErrorCode::kNotFound, "no model is named '{}'", name);
  respond_with(exchange, [&](JsonWriter& json) { write_model(json, name, created); });
}

// "input" is a text, a list of texts, the ids of one text, or a list of those.
std::vector<NamedTensor> read_input(JsonView input) {
  const std::vector<JsonView> entries = one_or_many(input);
  if (!entries[0].is_list() && !(input.is_list() && entries[0].is_integer())) return {text_input("text", entries)};
  std::vector<int64_t> ids, counts;
  for (const JsonView row : entries[0].is_list() ? entries : std::vector{input}) {
    for (const JsonView id : row.list()) ids.push_back(id.integer());
    counts.push_back(std::ssize(row.list()));
  }
  return {{"token_ids", Tensor::of({std::ssize(ids)}, ids)},
          {"token_counts", Tensor::of({std::ssize(counts)}, counts)}};
}

void write_embeddings(const Answers& answers, JsonWriter& json, bool as_base64) {
  json.object([&] {
    json.member("object", "list");
    json.member("model", answers.model());
    json.key("data").array(answers.rows("embedding"), [&](size_t i) {
      const std::span<const float> vector = answers.row("embedding", i);
      json.object([&] {
        json.member("object", "embedding");
        json.key("index").Uint64(i);
        json.key("embedding");
        if (!as_base64) return json.numbers(vector);
        json.string(absl::Base64Escape({reinterpret_cast<const char*>(vector.data()), vector.size_bytes()}));
      });
    });
    json.key("usage").object([&] {
      json.key("prompt_tokens").Int64(answers.total_tokens());
      json.key("total_tokens").Int64(answers.total_tokens());
    });
  });
}

TaskCall read_embeddings(JsonView body, const TaskInfo& /*task*/) {
  const std::string_view format = body["encoding_format"].text("float");
  if (format != "float" && format != "base64") reject("encoding_format must be 'float' or 'base64'");
  TaskCall call{read_input(body["input"])};
  add_parameters(body, call.parameters, {"dimensions", "normalize", "prompt_name", "truncate", "truncation_direction"});
  call.parameters.add("normalize", true);  // OpenAI's clients count on vectors of length 1.
  call.write = [as_base64 = format == "base64"](const Answers& answers, JsonWriter& json) {
    write_embeddings(answers, json, as_base64);
  };
  return call;
}

}  // namespace

void add_openai_routes(std::vector<Route>& routes) {
  const auto get = [&, started = std::time(nullptr)](std::string path, void (*serve)(const Exchange&, std::time_t)) {
    const auto serve_with_time = [=](const Exchange& exchange) { serve(exchange, started); };
    routes.push_back({"GET", std::move(path), Permission::kInfer, serve_with_time, false, refuse});
  };
  get("/v1/models", list_models);
  get("/v1/models/:name", show_model);
  get("/v1/models/:name/:rest", show_model);
  // TEI and Infinity serve it without the version too.
  for (const char* path : {"/v1/embeddings", "/embeddings"}) {
    routes.push_back(task_route(path, {"embedding"}, read_embeddings, refuse));
  }
  add_completion_routes(routes, refuse);
  add_audio_routes(routes, refuse);
}

}  // namespace cameo::server
