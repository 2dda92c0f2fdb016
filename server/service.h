#pragma once

#include <functional>
#include <string>

#include "cameo/engine.h"
#include "server/admission/access.h"
#include "server/admission/admission.h"
#include "server/request/shared_memory.h"
#include "server/routing/router.h"
#include "server/threads/worker_pool.h"

namespace cameo::server {

// The server without its sockets: all that the front ends share.
class Service {
 public:
  explicit Service(const ServerOptions& options);
  ~Service();

  const ServerOptions& options() const { return options_; }
  int threads() const { return engine_.threads(); }
  const Access& access() const { return access_; }
  Admission& admission() { return admission_; }
  SharedMemory& shared_memory() { return shared_memory_; }
  Repository& repository() { return repository_; }
  const Router& router() const { return router_; }
  WorkerPool& helpers() { return helpers_; }

  void mark_started() { started_ = true; }
  bool has_started() const { return started_; }

  // A server that is stopping is not ready, but still serves whatever reaches it.
  void mark_stopping() { stopping_ = true; }
  bool is_stopping() const { return stopping_; }

  bool is_ready() const;

  // Runs `task` at once if it has few bytes to convert, or else on a helper, so that no network thread is held up.
  void convert(size_t bytes, std::function<void()> task);

  // Has `decode` fill the inference in, admits it, and sends it to its model. Any failure becomes its error. After
  // `done`, the front end must call settle().
  void infer(const InferencePtr& inference, const std::function<void()>& decode, Done done);

  // Keeps what a step did to its sequence if the answer has gone out, and otherwise undoes it. The sequence's next step
  // waits for this call. Only the first call counts.
  static void settle(const Inference& inference, bool was_sent);

 private:
  void write_shared_outputs(const Inference& inference) const;

  const ServerOptions& options_;
  const Access access_;
  std::atomic<bool> started_ = false;
  std::atomic<bool> stopping_ = false;
  SharedMemory shared_memory_;

  // Each may use those above it until it is destroyed.
  Engine engine_;
  Admission admission_;
  WorkerPool helpers_;
  Scheduler scheduler_;
  Router router_;
  Repository repository_;
};

}  // namespace cameo::server
