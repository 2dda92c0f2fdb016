#pragma once

#include <grpcpp/server_context.h>
#include <grpcpp/support/async_stream.h>
#include <grpcpp/support/byte_buffer.h>

#include <atomic>
#include <functional>
#include <memory>

#include "server/memory/memory_watch.h"
#include "server/memory/tally.h"
#include "server/memory/transport_memory.h"
#include "server/operations.h"
#include "server/service.h"
#include "server/transport/rope.h"

namespace cameo::server {

// Each tag in a completion queue points to a Continuation on the heap, which runs once, on the queue's thread.
using Continuation = std::function<void(bool ok)>;

// Holds what the calls of one port share.
struct GrpcPort {
  Service& service;
  MemoryWatch& memory;
  std::atomic<int> open_calls = 0;
  std::atomic<int> open_inferences = 0;  // These are the open calls of ModelInfer.
  std::atomic<int> uncounted_calls = 0;  // These found no room under the memory limit.

  std::atomic<Time> drain_start = kNever;
  std::atomic<Time> grace_end = kNever;
  std::atomic<Time> last_event = Time();  // This is when a call last began or ended during the drain.

  bool is_draining() const { return drain_start.load() != kNever; }
};

// Serves one RPC. Even a unary RPC is served as a stream of raw messages, so that its API key is checked before its
// message is read, and so that tensors are not copied on their way through protobuf.
class GrpcCall : public std::enable_shared_from_this<GrpcCall> {
 public:
  static std::shared_ptr<GrpcCall> for_operation(GrpcPort& port, const Operation& operation);
  static std::shared_ptr<GrpcCall> for_inference(GrpcPort& port);
  static std::shared_ptr<GrpcCall> for_stream(GrpcPort& port);

  GrpcCall(GrpcPort& port, Permission permission) : port_(port), service_(port.service), permission_(permission) {}
  virtual ~GrpcCall();

  // Begins to serve the call. gRPC must have filled in `context` first.
  void start();

  // The queue's thread calls this when the client has gone or its deadline has passed.
  virtual void cancel() {}

  // The queue's thread calls this twice a second, and much more often during a drain.
  virtual void tick(Time /*now*/) {}

  virtual bool is_unary_inference() const { return false; }
  bool has_stalled(Time now) const { return now > stalls_at_.load(); }

  std::shared_ptr<void> hold_on_queue;
  grpc::ServerContext context;
  grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer> stream{&context};

 protected:
  // Only an inference or a model load needs a message larger than this.
  static constexpr size_t kSmallMessageBytes = 64 << 10;

  static Error stopping_error() { return {ErrorCode::kUnavailable, "the server is stopping"}; }

  virtual void serve() = 0;

  // Returns whether the call may start even when the ledger has no room for it. That suits a call that never sits idle.
  virtual bool may_go_uncounted() const { return false; }

  // Counts a call that started uncounted and will now take long. Returns false if there is no room.
  bool count_for_work();

  // Returns a completion queue tag that keeps the call alive and runs `next`.
  void* then(Continuation next = {});

  // Sets the time by which the client must send or receive this many bytes, or else count as stalled.
  void wait_for_client(size_t bytes);
  void stop_waiting() { stalls_at_ = kNever; }

  std::string_view header(std::string_view name) const;

  InferencePtr new_inference() const;

  // Runs `task`, which decodes the message that has just arrived. A helper thread runs it if it will take long.
  void process(std::function<void()> task);

  // Runs the inference request in `message_`, and empties `message_`.
  void infer(const InferencePtr& inference, Done done);

  // Parses `message_` into `request`, and empties `message_`. The parsed form counts in the ledger until the call ends.
  void parse(Message& request, size_t max_bytes);

  // Counts a reply in the ledger, or throws if there is no room. An inference's reply is already counted.
  void count_reply(const Rope& reply);

  // Writes one message of a stream.
  void send(const Rope& message, Continuation on_sent);
  void refuse(const Error& error);

  GrpcPort& port_;
  Service& service_;
  grpc::ByteBuffer message_;

 private:
  bool go_uncounted();

  const Permission permission_;
  std::atomic<Time> stalls_at_ = kNever;
  TransportMemory memory_;
  TransportMemory reply_memory_;
  MemoryTally parsed_memory_;
  std::atomic<bool> is_uncounted_ = false;
};

// This is the base of the calls whose client sends exactly one message.
class UnaryCall : public GrpcCall {
 public:
  using GrpcCall::GrpcCall;

 protected:
  virtual void on_message() = 0;

  // Writes the only reply, and ends the call.
  void reply(const Rope& rope, Continuation on_sent = {});

 private:
  void serve() override;
};

}  // namespace cameo::server
