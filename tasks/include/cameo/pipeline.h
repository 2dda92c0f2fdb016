#pragma once

#include <string>
#include <vector>

#include "cameo/task.h"

namespace cameo {

namespace tasks {
class LanguageModel;
}

// A Pipeline is a model with its task, run in this process. Many threads may use one at once.
//
//   const Pipeline pipeline(engine, locate_model("hf://Xenova/all-MiniLM-L6-v2"));
//   const Tensor vectors = pipeline.run({{"text", Tensor::of<std::string>({2}, {"A cat", "A dog"})}})[0].tensor;
class Pipeline {
 public:
  // Throws if the model does not load, or has no task.
  Pipeline(Engine& engine, const ModelLocation& location, const ModelOptions& options = {},
           const TaskSettings& settings = {});

  const Task& task() const { return *setup_.task; }
  const std::vector<std::string>& warnings() const { return setup_.warnings; }

  // Returns the task's outputs, in their order. A model that generates also gives `on_text` each new part of its
  // replies, with the number of the reply. `should_stop` is asked often, on this thread, and ends the work with the
  // error kCancelled once it returns true.
  using OnText = std::function<void(size_t reply, std::string_view text)>;
  using ShouldStop = std::function<bool()>;
  std::vector<NamedTensor> run(const std::vector<NamedTensor>& inputs, const Parameters& parameters = {},
                               const OnText& on_text = {}, const ShouldStop& should_stop = {}) const;

 private:
  void run_job(Job& job, const ShouldStop& should_stop) const;

  Model model_;
  TaskSetup setup_;
  std::shared_ptr<tasks::LanguageModel> language_model_;  // This is null unless the task decodes tokens.
};

}  // namespace cameo
