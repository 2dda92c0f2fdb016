#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "server/http/tasks/model_choice.h"
#include "server/json/writer.h"

namespace cameo::server {

// Gives a route the outputs of a task by their names.
class Answers {
 public:
  explicit Answers(const Inference& inference) : inference_(inference) {}

  const std::string& model() const { return inference_.model; }
  const RequestedOutput& output(std::string_view name) const;
  std::vector<NamedTensor> all() const;

  template <typename T>
  std::span<const T> column(std::string_view name) const {
    return output(name).tensor.values<T>();
  }

  // These are for an output with a row of numbers for each text.
  size_t rows(std::string_view name) const { return output(name).tensor.shape()[0]; }
  std::span<const float> row(std::string_view name, size_t index) const;

  int64_t total_tokens() const;

 private:
  const Inference& inference_;
};

// Holds a request in the task's own terms, and the way to write its reply in the client's.
struct TaskCall {
  std::vector<NamedTensor> inputs;
  Parameters parameters;
  std::function<void(const Answers&, JsonWriter&)> write;
};

using ReadCall = std::function<TaskCall(JsonView body, const TaskInfo& task)>;

// Returns a POST route that sends the call to a model with one of these tasks, as the inference protocol would.
Route task_route(std::string path, std::vector<std::string_view> tasks, ReadCall read,
                 Refuse refuse = HttpResponse::error);

// Answers with what `write` writes, which is counted against the memory limit and stops if the client leaves.
void respond_with(const Exchange& exchange, const std::function<void(JsonWriter&)>& write);

// Returns the entries of a list, or else the value itself as the only entry. Throws if it is absent.
std::vector<JsonView> one_or_many(JsonView value);

NamedTensor text_input(std::string name, const std::vector<JsonView>& texts);

// Decodes the files in the body's "inputs", which are base64 or data URLs. If the whole body is a file, `body` is
// absent and this returns nothing, because the route then adds that input itself.
std::vector<NamedTensor> file_inputs(JsonView body, const TaskInfo& task);

// Adds the members that have these keys, or without keys, all members. A list of strings is joined by commas.
void add_parameters(JsonView object, Parameters& parameters, std::initializer_list<std::string_view> keys = {});

// Returns the positions of the scores, from the highest to the lowest. Equal scores keep their order.
std::vector<size_t> best_first(std::span<const float> scores, size_t most = SIZE_MAX);

// Reads a count such as "top_n". If it is absent, there is no limit.
size_t read_limit(JsonView count);

}  // namespace cameo::server
