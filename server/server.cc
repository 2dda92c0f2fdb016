#include "server/server.h"

#include <malloc.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "server/diagnostics/errors.h"
#include "server/diagnostics/log.h"
#include "server/grpc/server.h"
#include "server/http/routes.h"
#include "server/http/server.h"
#include "server/service.h"

namespace cameo::server {
namespace {

// SIGTERM and SIGINT, as something to wait for.
class StopSignal {
 public:
  StopSignal() {
    sigemptyset(&signals_);
    sigaddset(&signals_, SIGTERM);
    sigaddset(&signals_, SIGINT);
    pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
    std::signal(SIGPIPE, SIG_IGN);
  }

  void wait() const {
    while (sigwaitinfo(&signals_, nullptr) < 0) continue;
  }

  // False if the time ran out first.
  bool wait(Seconds limit) const {
    const auto whole = std::chrono::floor<std::chrono::seconds>(limit);
    const timespec time = {whole.count(), std::chrono::duration_cast<std::chrono::nanoseconds>(limit - whole).count()};
    return sigtimedwait(&signals_, nullptr, &time) > 0;
  }

  static void raise() { kill(getpid(), SIGTERM); }

 private:
  sigset_t signals_{};
};

// Each connection is a file, and the usual soft limit is only 1024.
void allow_many_files() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

void limit_memory(size_t bytes) {
  // Past the container's own limit the process is killed, so that one must leave room for what nobody counts: code,
  // stacks and the buffers of sockets.
  constexpr size_t kProgramBytes = 32 << 20;
  const size_t whole = memory_limit();
  set_memory_limit(bytes > 0 ? bytes : whole - std::min(kProgramBytes + whole / 16, whole / 2));

  // Left to adapt, malloc comes to keep up to 64 MiB of freed tensors for each thread.
  constexpr int kLargeBytes = 4 << 20;
  mallopt(M_MMAP_THRESHOLD, kLargeBytes);
  mallopt(M_TRIM_THRESHOLD, 2 * kLargeBytes);
}

// Closing waits for a load that is under way, and for gRPC's write to a client that has stopped reading. Neither is
// worth it.
void exit_soon(int status) {
  std::thread([status] {
    std::this_thread::sleep_for(std::chrono::seconds(2));
    std::_Exit(status);
  }).detach();
}

ServedModel summary_of(const Servable& model) {
  ServedModel summary{model.name(), model.version()};
  for (const TensorSpec& input : model.spec().signature.inputs) {
    if (input.optional) continue;
    std::vector<Extent> shape;
    shape.reserve(input.shape.size());
    for (const int64_t size : input.shape) shape.push_back({size});
    summary.inputs.push_back({.name = input.name, .dtype = input.dtype, .shape = std::move(shape)});
  }
  return summary;
}

// The service and its ports, from the first load to the last reply.
class Server {
 public:
  Server(const ServerOptions& options, const std::function<void(const StartupReport&)>& on_started)
      : options_(options), on_started_(on_started), service_(options) {}

  ~Server() {
    service_.repository().stop();
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    for (const auto& front_end : front_ends_) front_end->stop();
  }

  // The ports open while the models load, so that health calls are answered meanwhile.
  void start() {
    std::unique_lock lock(mutex_);
    service_.repository().on_change([this] { show_readiness(); });
    listen("gRPC", options_.grpc, [&](const Endpoint& endpoint) { return listen_grpc(service_, endpoint); });
    listen("HTTP", options_.http, [&](const Endpoint& endpoint) {
      return listen_http(inference_routes(service_), endpoint, options_.limits);
    });
    listen("metrics", options_.metrics,
           [&](const Endpoint& endpoint) { return listen_http(metrics_routes(service_), endpoint, options_.limits); });
    lock.unlock();
    service_.repository().start([this](const std::vector<Error>& errors) { on_loaded(errors); });
  }

  // In the background, so that a signal is heeded during a load.
  void poll() {
    if (!service_.has_started() || polling_.exchange(true)) return;
    service_.repository().loaders().post([this] {
      if (const auto error = attempt([&] { service_.repository().poll(); })) {
        log(Level::kError, "cannot poll the repository", {{"error", error->what()}});
      }
      polling_ = false;
    });
  }

  // Refuses new requests, and waits for the replies to the others.
  void drain() {
    service_.admission().close();
    show_readiness();
    log(Level::kInfo, "stopping");
    const bool is_empty = service_.admission().wait_until_empty(after(Clock::now(), options_.exit_timeout));

    const std::lock_guard lock(mutex_);
    if (failure_) throw Error(*failure_);
    if (is_empty) return;
    log(Level::kError, "cancelling the open requests");
    fail(ErrorCode::kDeadlineExceeded, "requests still open after --exit-timeout-secs were cancelled");
  }

 private:
  template <typename Listen>
  void listen(std::string_view protocol, Endpoint& endpoint, const Listen& open) {
    if (!endpoint.enabled) return;
    if (endpoint.threads == 0) endpoint.threads = (service_.threads() + 3) / 4;
    endpoint.port = front_ends_.emplace_back(open(endpoint))->port();
    log(Level::kInfo, "listening",
        {{"protocol", protocol}, {"host", endpoint.host}, {"port", std::to_string(endpoint.port)}});
  }

  void on_loaded(const std::vector<Error>& errors) {
    if (!errors.empty() && options_.exit_on_error) {
      const std::lock_guard lock(mutex_);
      failure_.emplace(
          errors.front().code(),
          fmt::format("{}\nTo serve the other models anyway, pass --exit-on-error=false.", errors.front().what()));
      return StopSignal::raise();
    }
    service_.mark_started();
    show_readiness();
    log(Level::kInfo, "started");
    StartupReport report{options_};
    for (const ServablePtr& model : service_.repository().catalog().all()) report.models.push_back(summary_of(*model));
    attempt([&] { on_started_(report); });  // a closed pipe is no reason to stop serving
  }

  void show_readiness() {
    const std::lock_guard lock(mutex_);
    if (stopping_) return;
    for (const auto& front_end : front_ends_) front_end->show_ready(service_.is_ready());
  }

  ServerOptions options_;
  const std::function<void(const StartupReport&)>& on_started_;
  std::atomic<bool> polling_ = false;
  std::mutex mutex_;
  bool stopping_ = false;
  std::optional<Error> failure_;
  std::vector<std::unique_ptr<FrontEnd>> front_ends_;
  Service service_;  // last, because its threads use the rest until they end
};

}  // namespace

void serve(const ServerOptions& options, const std::function<void(const StartupReport&)>& on_started) {
  const StopSignal stop;
  start_logging(options.log);
  allow_many_files();
  limit_memory(options.memory_limit);

  Server server(options, on_started);
  server.start();
  if (options.repository.mode == ControlMode::kPoll && options.repository.poll_interval > Seconds::zero()) {
    while (!stop.wait(options.repository.poll_interval)) server.poll();
  } else {
    stop.wait();
  }
  const std::optional<Error> failure = attempt([&] { server.drain(); });
  exit_soon(failure ? EXIT_FAILURE : EXIT_SUCCESS);
  if (failure) throw Error(*failure);
}

}  // namespace cameo::server
