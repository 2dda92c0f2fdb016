#include "server/http/tasks/model_choice.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>

#include "server/http/json.h"
#include "tasks/file_input.h"
#include "tasks/support/errors.h"
#include "tasks/support/text.h"

namespace cameo::server {
namespace {

// Parses a request's body when it is first needed, since it may turn out to be a file.
class LazyBody {
 public:
  JsonView json(const Exchange& exchange) {
    if (!json_) json_.emplace(exchange.request->body.bytes(), exchange.service.options().limits.json_depth, memory_);
    return JsonView(json_->root());
  }

 private:
  MemoryTally memory_;
  std::optional<JsonBody> json_;
};

bool takes_files(const Servable& model) {
  const auto& task = model.spec().task_setup.task;
  return task && tasks::takes_files(task->info());
}

// Clients send files with any Content-Type, or with none. A .jsonl file starts like a call, but has a second object.
bool is_a_file(std::string_view body) {
  constexpr size_t kFirstLineBytes = 1 << 16;
  static const RE2 kTwoObjects(R"(^\{.*\}[ \t\r]*\n\s*\{)", RE2::Latin1);
  body = trimmed(body).substr(0, kFirstLineBytes);
  return !body.starts_with('{') || RE2::PartialMatch({body.data(), body.size()}, kTwoObjects);
}

bool fits(const Servable& model, const Needs& needs) {
  const TaskSetup& setup = model.spec().task_setup;
  if (needs.only_a_tokenizer) return setup.tokenizer.has_value();
  return setup.task && (needs.tasks.empty() || std::ranges::count(needs.tasks, setup.task->info().name) > 0);
}

void check_fit(const Servable& model, const Needs& needs) {
  const TaskSetup& setup = model.spec().task_setup;
  if (fits(model, needs)) return;
  if (!model.spec().steps.empty()) reject("model '{}' is an ensemble, and takes only tensors", model.name());
  if (!setup.task) reject("model '{}' takes only tensors: {}", model.name(), setup.why_no_task);
  reject("model '{}' is for {}, but this route is for {}", model.name(), setup.task->info().name,
         fmt::join(needs.tasks, " or "));
}

std::string only_model_that_fits(const Repository& repository, const Needs& needs) {
  const std::vector<std::string> all = repository.names();
  if (all.size() == 1) return all[0];
  // Which models happen to be loaded must not decide the answer.
  std::vector<std::string> names = repository.options().load_on_demand ? all : std::vector<std::string>();
  for (const ServablePtr& model : repository.catalog().all()) {
    if (needs.tasks.empty() && takes_files(*model)) continue;  // The routes that name no task are for text.
    if (fits(*model, needs) && std::ranges::count(names, model->name()) == 0) names.push_back(model->name());
  }
  if (names.empty()) fail(ErrorCode::kNotFound, "no model that is being served fits this route");
  if (names.size() > 1) reject("name one of these models, as \"model\" or in /models/NAME/...: {}", join(names));
  return names[0];
}

ServablePtr find_model(Repository& repository, const std::string& name) {
  if (!repository.has_source(name) && repository.catalog().versions_of(name).empty()) {
    fail(ErrorCode::kNotFound, "no model is named '{}'; the models are: {}", printable(name), join(repository.names()));
  }
  return repository.find(name, "");
}

}  // namespace

std::string name_in_path(const Exchange& exchange) {
  const Fields& fields = exchange.fields;
  if (!fields.contains("name")) return "";
  return fields.contains("rest") ? fields.at("name") + "/" + fields.at("rest") : fields.at("name");
}

void with_model_named(const Exchange& exchange, std::string name, const Needs& needs,
                      const std::function<void(const Exchange& exchange, const Servable& model)>& serve) {
  Repository& repository = exchange.service.repository();
  if (name.empty()) name = only_model_that_fits(repository, needs);
  const auto find_and_serve = [&repository, name, needs, serve](const Exchange& same) {
    const ServablePtr model = find_model(repository, name);
    check_fit(*model, needs);
    serve(same, *model);
  };
  // Holding the versions keeps them from being evicted, and then loaded again on this thread.
  const Versions pinned = repository.catalog().versions_of(name);
  if (!pinned.empty() || !repository.options().load_on_demand) return find_and_serve(exchange);
  exchange.service.admission().admit(*exchange.inference);
  repository.loaders().post([find_and_serve, exchange] {
    if (const std::optional<Error> error = attempt([&] { find_and_serve(exchange); })) exchange.fail(*error);
  });
}

std::function<void(const Exchange&)> with_model(Needs needs, ServeModel serve) {
  // The route table, which owns this function, outlives every request.
  return [needs = std::move(needs), serve = std::move(serve)](const Exchange& exchange) {
    const auto body = std::make_shared<LazyBody>();
    std::string name = name_in_path(exchange);
    if (name.empty()) name = body->json(exchange)["model"].text("");
    with_model_named(exchange, name, needs, [&serve, body](const Exchange& same, const Servable& model) {
      const bool is_file = takes_files(model) && is_a_file(same.request->body.bytes());
      serve(same, model, is_file ? JsonView() : body->json(same));
    });
  };
}

}  // namespace cameo::server
