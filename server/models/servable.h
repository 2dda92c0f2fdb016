#pragma once

#include <atomic>
#include <map>
#include <memory>

#include "server/models/spec.h"
#include "server/models/statistics.h"
#include "server/scheduler/scheduler.h"

namespace cameo::server {

// Counts the work that one version of a model has at this moment.
struct ModelLoad {
  size_t queued = 0;
  int running = 0;  // This counts batches, not requests.
  size_t sequences = 0;
};

// The key is a model's name and version.
using ModelLoads = std::map<std::pair<std::string, int64_t>, ModelLoad>;

// A Servable is one version of a model, ready for requests. Each request keeps it alive, so it can be replaced at any
// moment.
class Servable : public std::enable_shared_from_this<Servable> {
 public:
  Servable(ModelSpec spec, std::shared_ptr<Statistics> statistics)
      : spec_(std::move(spec)), statistics_(std::move(statistics)) {}
  virtual ~Servable() = default;

  const ModelSpec& spec() const { return spec_; }
  const std::string& name() const { return spec_.name; }
  int64_t version() const { return spec_.version; }
  const std::shared_ptr<Statistics>& statistics() const { return statistics_; }

  // Runs the inference and calls `done`. An inference that already has an error is only counted in the statistics.
  void infer(const InferencePtr& inference, Done done);

  // Runs a sample and waits for it, leaving no trace in the statistics. Throws if it fails or is stopped.
  void warm_up(std::vector<NamedTensor> inputs, const std::stop_token& stop);

  virtual Scheduler::Load load() { return {}; }

  // A version that was replaced takes only the steps of its live sequences, and one that was unloaded takes nothing.
  enum class Status { kServed, kReplaced, kUnloaded };
  std::atomic<Status> status = Status::kServed;
  std::atomic<Time> unloaded_at = kNever;

 protected:
  // Gives an accepted inference a tensor for each requested output, or an error. It must either throw or call `done`.
  virtual void execute(const InferencePtr& inference, Done done) = 0;

 private:
  void run(const InferencePtr& inference, const Done& done);

  const ModelSpec spec_;
  const std::shared_ptr<Statistics> statistics_;
};

using ServablePtr = std::shared_ptr<Servable>;

}  // namespace cameo::server
