#include "server/grpc/server.h"

#include <absl/synchronization/mutex.h>
#include <grpc/support/log.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <cerrno>

#include <list>
#include <thread>
#include <unordered_set>
#include <utility>

#include "proto/service.pb.h"
#include "server/diagnostics/errors.h"
#include "server/diagnostics/log.h"
#include "server/grpc/calls.h"
#include "server/text/files.h"
#include "server/text/text.h"

namespace cameo::server {
namespace {

using namespace std::chrono_literals;
using WallClock = std::chrono::system_clock;

constexpr const char* kServiceName = "inference.GRPCInferenceService";
constexpr int kMaxCallsPerConnection = 1024;
constexpr auto kStallCheckInterval = 500ms;
constexpr auto kFarewell = 250ms;  // for clients to acknowledge the end of their connections

// Does what protoc's service class would, from a table.
class Methods : public grpc::Service {
 public:
  explicit Methods(server::Service& service) {
    add("ModelInfer", [&] { return GrpcCall::for_inference(service); });
    add("ModelStreamInfer", [&] { return GrpcCall::for_stream(service); });
    for (const Operation& operation : operations()) {
      add(operation.name, [&] { return GrpcCall::for_operation(service, operation); });
    }
  }

  int size() const { return factories_.size(); }
  std::shared_ptr<GrpcCall> new_call(int method) const { return factories_[method](); }

  void await(int method, GrpcCall& call, grpc::ServerCompletionQueue* queue, Continuation* tag) {
    RequestAsyncBidiStreaming(method, &call.context, &call.stream, queue, queue, tag);
  }

 private:
  void add(const std::string& name, std::function<std::shared_ptr<GrpcCall>()> factory) {
    paths_.push_back(fmt::format("/{}/{}", kServiceName, name));
    AddMethod(new grpc::internal::RpcServiceMethod(paths_.back().c_str(), grpc::internal::RpcMethod::BIDI_STREAMING,
                                                   nullptr));
    MarkMethodRaw(size());
    factories_.push_back(std::move(factory));
  }

  std::list<std::string> paths_;  // gRPC keeps pointers to them
  std::vector<std::function<std::shared_ptr<GrpcCall>()>> factories_;
};

// A completion queue and its thread. The callback API would bring its own, but in gRPC 1.51 those take a nap of 100 ms
// after each idle second, during which nobody is answered.
class CompletionThread {
 public:
  CompletionThread(Methods& methods, std::unique_ptr<grpc::ServerCompletionQueue> queue)
      : methods_(methods), queue_(std::move(queue)) {}

  ~CompletionThread() { stop(); }

  // Once the server has shut down. gRPC aborts if a call uses a queue that has too, so this waits for the last call.
  void stop() {
    if (!std::exchange(own_hold_, nullptr)) return;
    thread_.joinable() ? thread_.join() : run();
  }

  void start() {
    for (int method = 0; method < methods_.size(); ++method) await(method);
    thread_ = std::thread([this] { run(); });
  }

 private:
  void await(int method) {
    const std::shared_ptr<GrpcCall> call = methods_.new_call(method);
    call->hold_on_queue = hold_.lock();
    auto* on_end = new Continuation([this, call](bool /*ok*/) {
      if (call->context.IsCancelled()) call->cancel();
      open_.erase(call.get());
    });
    call->context.AsyncNotifyWhenDone(on_end);
    methods_.await(method, *call, queue_.get(), new Continuation([this, method, call, on_end](bool ok) {
                     // A call that never began never ends either.
                     if (!ok) return delete on_end;
                     open_.insert(call.get());
                     call->start();
                     await(method);
                   }));
  }

  void run() {
    WallClock::time_point next_check;
    while (true) {
      void* tag = nullptr;
      bool ok = false;
      const auto event = queue_->AsyncNext(&tag, &ok, open_.empty() ? WallClock::time_point::max() : next_check);
      if (event == grpc::CompletionQueue::SHUTDOWN) return;
      if (event == grpc::CompletionQueue::GOT_EVENT)
        (*std::unique_ptr<Continuation>(static_cast<Continuation*>(tag)))(ok);
      if (WallClock::now() < next_check) continue;
      cut_off_stalled();
      next_check = WallClock::now() + kStallCheckInterval;
    }
  }

  void cut_off_stalled() {
    const Time now = Clock::now();
    for (GrpcCall* call : open_) {
      if (!call->has_stalled(now)) continue;
      log(Level::kWarning, "a client stalled for longer than --client-timeout-secs", {{"peer", call->context.peer()}});
      call->context.TryCancel();
    }
  }

  Methods& methods_;
  const std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::shared_ptr<void> own_hold_{queue_.get(), [](grpc::ServerCompletionQueue* queue) { queue->Shutdown(); }};
  const std::weak_ptr<void> hold_ = own_hold_;
  std::unordered_set<GrpcCall*> open_;
  std::thread thread_;
};

std::shared_ptr<grpc::ServerCredentials> credentials_for(const TlsFiles& tls) {
  if (tls.certificate.empty()) return grpc::InsecureServerCredentials();
  const bool is_mutual = !tls.client_authority.empty();
  grpc::SslServerCredentialsOptions options(is_mutual ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                                                      : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE);
  const auto read = [](const std::string& path) { return within(path, [&] { return read_file(path); }); };
  options.pem_key_cert_pairs.push_back({read(tls.key), read(tls.certificate)});
  if (is_mutual) options.pem_root_certs = read(tls.client_authority);
  return grpc::SslServerCredentials(options);
}

int client_timeout_ms(const Limits& limits) { return std::min(limits.client_timeout, Seconds(24h)) / 1ms; }

void set_limits(grpc::ServerBuilder& builder, const Limits& limits) {
  builder.SetMaxReceiveMessageSize(std::min(limits.grpc_message_bytes, memory_limit()));
  builder.AddChannelArgument(GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, 0);
  // Messages on their way in are gRPC's to count. Past its quota it closes idle connections and ends calls.
  constexpr int kReflectionThreads = 16;  // each of that service's open calls holds one
  builder.SetResourceQuota(grpc::ResourceQuota().Resize(memory_limit() / 2).SetMaxThreads(kReflectionThreads));
  builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMaxCallsPerConnection);
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, client_timeout_ms(limits));
}

void set_keepalive(grpc::ServerBuilder& builder, const GrpcConnections& options, const Limits& limits) {
  const auto set = [&](const char* name, int value) { builder.AddChannelArgument(name, value); };
  set(GRPC_ARG_KEEPALIVE_TIME_MS, options.keepalive_ms);
  // This is also how long a write may block, which no cancellation interrupts.
  set(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, options.keepalive_timeout_ms.value_or(client_timeout_ms(limits)));
  set(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, options.pings_without_calls);
  set(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, options.max_pings_without_data);
  // Clients set their own keep-alive, and under gRPC's default of two strikes would be cut off for it.
  set(GRPC_ARG_HTTP2_MAX_PING_STRIKES, options.max_ping_strikes.value_or(options.min_ping_interval_ms ? 2 : 0));
  if (options.min_ping_interval_ms) {
    set(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, *options.min_ping_interval_ms);
  }
  if (options.max_age_ms > 0) set(GRPC_ARG_MAX_CONNECTION_AGE_MS, options.max_age_ms);
  if (options.max_age_grace_ms > 0) set(GRPC_ARG_MAX_CONNECTION_AGE_GRACE_MS, options.max_age_grace_ms);
}

class GrpcServer : public FrontEnd {
 public:
  GrpcServer(Service& service, const Endpoint& endpoint) : methods_(service) {
    gpr_set_log_function([](gpr_log_func_args* entry) { log(Level::kWarning, "gRPC", {{"error", entry->message}}); });
    google::protobuf::SetLogHandler(nullptr);  // it would repeat, outside the log, what clients are told
    // Debian builds Abseil with this check on, and it taxes each of gRPC's locks.
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    // Reflection describes only what is linked in, and nothing else refers to the service's file.
    google::protobuf::internal::StrongReference(descriptor_table_proto_2fservice_2eproto);

    const bool is_ipv6 = endpoint.host.find(':') != std::string::npos;
    const std::string address =
        fmt::format("{}:{}", is_ipv6 ? "[" + endpoint.host + "]" : endpoint.host, endpoint.port);
    grpc::ServerBuilder builder;
    builder.AddListeningPort(address, credentials_for(endpoint.tls), &port_);
    builder.RegisterService(&methods_);
    // Left to gRPC, a second server would quietly share the port.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, endpoint.shares_port ? 1 : 0);
    set_limits(builder, service.options().limits);
    set_keepalive(builder, service.options().grpc_connections, service.options().limits);
    for (int i = 0; i < endpoint.threads; ++i) threads_.emplace_back(methods_, builder.AddCompletionQueue());
    server_ = builder.BuildAndStart();
    if (!server_) {
      fail(ErrorCode::kUnavailable, "cannot serve gRPC on {}: the port is taken, or the address or a TLS file is wrong",
           address);
    }
    show_ready(false);
    for (CompletionThread& thread : threads_) thread.start();
  }

  int port() const override { return port_; }

  void show_ready(bool ready) override {
    server_->GetHealthCheckService()->SetServingStatus(kServiceName, ready);
    server_->GetHealthCheckService()->SetServingStatus(ready);
  }

  void stop() override {
    server_->Shutdown(WallClock::now() + kFarewell);
    for (CompletionThread& thread : threads_) thread.stop();
    server_.reset();
  }

 private:
  Methods methods_;
  std::list<CompletionThread> threads_;
  std::unique_ptr<grpc::Server> server_;
  int port_ = 0;
};

}  // namespace

std::unique_ptr<FrontEnd> listen_grpc(Service& service, const Endpoint& endpoint) {
  return std::make_unique<GrpcServer>(service, endpoint);
}

}  // namespace cameo::server

// gRPC 1.51 stops listening for good if an accept finds no file descriptor. Told EAGAIN, it waits for the next client.
extern "C" int accept4(int fd, sockaddr* addr, socklen_t* addr_len, int flags) {
  const auto accepted = static_cast<int>(syscall(SYS_accept4, fd, addr, addr_len, flags));
  if (accepted < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM)) errno = EAGAIN;
  return accepted;
}
