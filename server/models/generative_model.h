#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "server/models/task_model.h"
#include "tasks/decoding/language_model.h"

namespace cameo::tasks {
class Batcher;
}

namespace cameo::server {

// Serves a model that generates text. All of its generations advance together, and each such step is one request to the
// scheduler, so they share the threads fairly with every other model.
class GenerativeModel : public OnnxModel {
 public:
  GenerativeModel(ModelSpec spec, std::shared_ptr<Statistics> statistics, std::shared_ptr<const Model> model,
                  Scheduler& scheduler, Convert convert, std::unique_ptr<tasks::LanguageModel> language_model);
  ~GenerativeModel() override;

  Scheduler::Load load() override;

 private:
  class OpenGeneration;

  void execute(const InferencePtr& inference, Done done) override;
  void arrive(std::shared_ptr<OpenGeneration> generation);
  void take_arrivals();
  void queue_step();

  Scheduler& scheduler_;
  const Convert convert_;
  const std::unique_ptr<tasks::LanguageModel> language_model_;
  const std::unique_ptr<tasks::Batcher> batcher_;  // Only the thread that has set `is_stepping_`, or its step, uses it.
  ModelQueue steps_;
  OpenJobs jobs_;

  std::mutex mutex_;
  std::vector<std::shared_ptr<OpenGeneration>> arrivals_;
  bool is_stepping_ = false;
};

}  // namespace cameo::server
