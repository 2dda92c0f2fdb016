#include "server/http/tasks/task_call.h"

#include <absl/strings/escaping.h>
#include <re2/re2.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "server/http/infer_codec.h"
#include "tasks/file_input.h"
#include "tasks/support/errors.h"
#include "tasks/support/text.h"

namespace cameo::server {
namespace {

Parameters::Value parameter_value(JsonView value) {
  if (value.is_flag()) return value.flag();
  if (value.is_integer()) return value.integer();
  if (value.is_text()) return std::string(value.text());
  if (!value.is_list() && !value.is_object()) return value.number();
  if (!value.is_list() || !std::ranges::all_of(value.list(), &JsonView::is_text)) return {};
  std::vector<std::string> texts;
  for (const JsonView text : value.list()) texts.emplace_back(text.text());
  return join(texts, ",");
}

// JSON has no way to write these, and a client would take any stand-in for an answer.
void refuse_non_finite(const Inference& inference) {
  for (const RequestedOutput& output : inference.requested) {
    if (output.tensor.dtype() != DType::kFloat32) continue;
    if (std::ranges::all_of(output.tensor.values<float>(), [](float value) { return std::isfinite(value); })) continue;
    fail(ErrorCode::kInvalidModel, "model '{}' gave NaN or infinity in '{}'", inference.model, output.name);
  }
}

// Makes the whole body the task's file. If that is text, Content-Type may name its encoding.
void send_body_as_file(const HttpRequest& request, const TaskInfo& task, TaskCall& call) {
  call.inputs = {tasks::one_file(tasks::file_input_of(task), std::string(request.body.bytes()))};
  static const RE2 kCharset(R"re((?i);\s*charset\s*=\s*"?([^\s";]+))re", RE2::Latin1);
  if (std::string name; RE2::PartialMatch(std::string(request.header("Content-Type").value_or("")), kCharset, &name)) {
    call.parameters.add("encoding", name);
  }
}

void call_task(const Exchange& exchange, const Servable& model, JsonView body, const ReadCall& read) {
  const InferencePtr& inference = exchange.inference;
  inference->model = model.name();
  inference->traceparent = exchange.request->header("traceparent").value_or("");
  // A table's rows have null for a missing value, as they may on their way in.
  const bool allows_nan = tasks::file_input_of(model.spec().task_setup.task->info()) == tasks::kTable;
  const auto write = std::make_shared<decltype(TaskCall::write)>();
  const auto decode = [&] {
    const TaskInfo& task = model.spec().task_setup.task->info();
    TaskCall call = read(body, task);
    if (!body) send_body_as_file(*exchange.request, task, call);
    inference->inputs = std::move(call.inputs);
    inference->parameters = std::make_shared<Parameters>(std::move(call.parameters));
    *write = std::move(call.write);
  };
  exchange.service.infer(inference, decode, [exchange, write, allows_nan] {
    if (exchange.inference->error) return exchange.fail(*exchange.inference->error);
    // Writing a number as text takes several times as long as its bytes suggest.
    constexpr size_t kTextPerByte = 4;
    exchange.service.convert(kTextPerByte * http_codec::bytes_as_text(*exchange.inference),
                             [exchange, write, allows_nan] {
                               respond_with(exchange, [&](JsonWriter& json) {
                                 if (!allows_nan) refuse_non_finite(*exchange.inference);
                                 (*write)(Answers(*exchange.inference), json);
                               });
                             });
  });
}

}  // namespace

const RequestedOutput& Answers::output(std::string_view name) const {
  const auto found = std::ranges::find(inference_.requested, name, &RequestedOutput::name);
  if (found == inference_.requested.end())
    fail(ErrorCode::kUnavailable, "the model was replaced as the request arrived");
  return *found;
}

std::vector<NamedTensor> Answers::all() const {
  std::vector<NamedTensor> outputs;
  outputs.reserve(inference_.requested.size());
  for (const RequestedOutput& output : inference_.requested) outputs.push_back({output.name, output.tensor});
  return outputs;
}

std::span<const float> Answers::row(std::string_view name, size_t index) const {
  const size_t width = output(name).tensor.size() / rows(name);
  return column<float>(name).subspan(index * width, width);
}

int64_t Answers::total_tokens() const {
  const std::span<const int64_t> counts = column<int64_t>("token_count");
  return std::reduce(counts.begin(), counts.end());
}

Route task_route(std::string path, std::vector<std::string_view> tasks, ReadCall read, Refuse refuse) {
  const auto serve = [read = std::move(read)](const Exchange& exchange, const Servable& model, JsonView body) {
    call_task(exchange, model, body, read);
  };
  return {"POST", std::move(path), Permission::kInfer, with_model({std::move(tasks)}, serve), true, refuse};
}

void respond_with(const Exchange& exchange, const std::function<void(JsonWriter&)>& write) {
  HttpResponse response;
  const auto encode = [&] {
    JsonWriter json;
    write(json);
    response = HttpResponse::json(json.take());
    response.is_counted = true;
  };
  const std::optional<Error> error = attempt_unless([&] { return exchange.stop.stop_requested(); }, encode);
  if (error) return exchange.fail(*error);
  // A stopping server waits for as long as the inference lives.
  response.on_end = [inference = exchange.inference](bool /*was_sent*/) {};
  exchange.respond(std::move(response));
}

std::vector<JsonView> one_or_many(JsonView value) {
  if (!value) reject("'{}' is missing", value.key());
  if (value.is_list() && value.list().empty()) reject("'{}' is empty", value.key());
  return value.is_list() ? value.list() : std::vector{value};
}

NamedTensor text_input(std::string name, const std::vector<JsonView>& texts) {
  Tensor tensor(DType::kString, {std::ssize(texts)});
  std::ranges::transform(texts, tensor.values<std::string>().begin(), [](JsonView text) { return text.text(); });
  return {std::move(name), std::move(tensor)};
}

std::vector<NamedTensor> file_inputs(JsonView body, const TaskInfo& task) {
  if (!body) return {};
  NamedTensor files = text_input(std::string(tasks::file_input_of(task)), one_or_many(body["inputs"]));
  for (std::string& file : files.tensor.values<std::string>()) {
    const std::string digits = std::move(file);
    const size_t start = digits.starts_with("data:") ? digits.find(',') + 1 : 0;
    if (!absl::Base64Unescape({digits.data() + start, digits.size() - start}, &file)) {
      reject("'inputs' must be a file in base64; cameo opens no path and fetches no URL");
    }
  }
  return {std::move(files)};
}

void add_parameters(JsonView object, Parameters& parameters, std::initializer_list<std::string_view> keys) {
  for (const JsonView member : object.members()) {
    const bool is_wanted = keys.size() == 0 || std::ranges::count(keys, member.key()) > 0;
    if (member && is_wanted) parameters.add(std::string(member.key()), parameter_value(member));
  }
}

std::vector<size_t> best_first(std::span<const float> scores, size_t most) {
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return scores[i]; });
  order.resize(std::min(order.size(), most));
  return order;
}

size_t read_limit(JsonView count) {
  if (count.integer(1) < 1) reject("'{}' must be at least 1", count.key());
  return count ? count.integer() : SIZE_MAX;
}

}  // namespace cameo::server
