#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cameo/model.h"
#include "cameo/model_location.h"
#include "cameo/parameters.h"
#include "cameo/tokenizer.h"

namespace cameo {

// A Job is the work of one request to a task: some runs of the model, and what to make of their outputs. It does not
// run the model itself, so a server can batch its runs with any others. It must not outlive its task.
class Job {
 public:
  virtual ~Job() = default;

  // Takes the outputs of one run, in the model's order. Different runs may be read at once, and in any order.
  virtual void read(size_t run, std::span<const Tensor> outputs) = 0;

  // Once every run has been read, this returns a tensor for each of the task's outputs, in their order.
  virtual std::vector<Tensor> finish() = 0;

  int64_t rows = 0;
  std::vector<std::vector<NamedTensor>> runs;  // These are the inputs of each run, which the caller may take.
};

struct TaskInfo {
  std::string name;

  // Each input has an element for each row, or one element for all rows. One with `has_default` may be left out.
  std::vector<Port> inputs;

  // The first axis of each output runs over the rows. If a row can have any number of answers, it runs over the answers
  // instead, and the output "row" says which row each belongs to.
  std::vector<Port> outputs;

  std::vector<std::string> wanted;  // The task reads these outputs of the model.
  int64_t max_tokens = 0;
  std::map<std::string, std::string> details;
};

// A task turns what people have, such as text, into a model's inputs, and the model's outputs into answers. It never
// changes, and may be used on many threads at once.
class Task {
 public:
  static constexpr int64_t kMaxRows = 2048;
  static constexpr size_t kMaxRuns = 4096;

  virtual ~Task() = default;

  const TaskInfo& info() const { return info_; }

  // Throws if the inputs or the parameters are wrong, or pass a limit.
  std::unique_ptr<Job> start(const std::vector<NamedTensor>& inputs, const Parameters& parameters = {}) const;

 protected:
  // The names and types of the inputs have been checked.
  virtual std::unique_ptr<Job> prepare(const std::vector<NamedTensor>& inputs, const Parameters& parameters) const = 0;

  TaskInfo info_;
};

// Holds what a model's folder adds to its graph.
struct TaskSetup {
  std::optional<Tokenizer> tokenizer;
  std::shared_ptr<const Task> task;
  std::string why_no_task;
  bool has_fault = false;  // There is no task because a file is damaged or asks for something that cameo lacks.
  std::vector<std::string> warnings;
};

// Holds what a user says about a model, which overrides what its files say.
struct TaskSettings {
  // These are the command's flags for pictures, without their dashes, such as {"resize", "crop"}.
  std::map<std::string, std::string> pictures;
  std::vector<std::string> labels;
};

// A model can run on tensors whatever its folder holds, so a fault in those files does not throw, but becomes a
// warning. `before_reading` is called with each path before the file is looked for.
TaskSetup read_task(const ModelLocation& location, const ModelInfo& info,
                    const std::function<void(const std::string& path)>& before_reading = {},
                    const TaskSettings& settings = {});

}  // namespace cameo
