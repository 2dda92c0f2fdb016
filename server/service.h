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

// This is the server without its sockets. It holds everything that the HTTP and gRPC front ends share.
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

  // A server that is stopping is not ready, but still serves whatever reaches it.
  void mark_stopping() { stopping_ = true; }
  bool is_stopping() const { return stopping_; }

  bool is_ready() const;

  // Runs `task` at once if it has few bytes to convert, or else on a helper thread, so that no network thread is held
  // up.
  void convert(size_t bytes, std::function<void()> task);

  // Calls `decode` to fill in the inference, then admits it and sends it to its model. Any failure becomes the
  // inference's error. After `done` has been called, the front end must call settle().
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

  // Each of these may use the members above it until it is destroyed, so their order matters.
  Engine engine_;
  Admission admission_;
  WorkerPool helpers_;
  Scheduler scheduler_;
  Router router_;
  Repository repository_;
};

}  // namespace cameo::server
