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

// Each tag of a completion queue is one of these, on the heap. It runs once, on the queue's thread.
using Continuation = std::function<void(bool ok)>;

// What the calls of one port share.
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

// One RPC. Even a unary one is served as a stream of raw messages, so that its key is checked before its message is
// read, and so that tensors are not copied on their way through protobuf.
class GrpcCall : public std::enable_shared_from_this<GrpcCall> {
 public:
  static std::shared_ptr<GrpcCall> for_operation(GrpcPort& port, const Operation& operation);
  static std::shared_ptr<GrpcCall> for_inference(GrpcPort& port);
  static std::shared_ptr<GrpcCall> for_stream(GrpcPort& port);

  GrpcCall(GrpcPort& port, Permission permission) : port_(port), service_(port.service), permission_(permission) {}
  virtual ~GrpcCall();

  // Once gRPC has filled in the context.
  void start();

  // The client has gone, or its deadline has passed.
  virtual void cancel() {}

  // The queue's thread calls this twice a second, and much more often during a drain.
  virtual void tick(Time /*now*/) {}

  virtual bool is_unary_inference() const { return false; }
  bool has_stalled(Time now) const { return now > stalls_at_.load(); }

  std::shared_ptr<void> hold_on_queue;
  grpc::ServerContext context;
  grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer> stream{&context};

 protected:
  // Only an inference or a load has more than this to say.
  static constexpr size_t kSmallMessageBytes = 64 << 10;

  static Error stopping_error() { return {ErrorCode::kUnavailable, "the server is stopping"}; }

  virtual void serve() = 0;

  // Whether the call may start even when idle calls have taken all the room, because it will not stay idle itself.
  virtual bool may_go_uncounted() const { return false; }

  // Counts a call that started uncounted and will now take long. Returns false if there is no room.
  bool count_for_work();

  // A tag that keeps the call alive.
  void* then(Continuation next = {});

  // Gives the client a time in which to send or take this many bytes.
  void wait_for_client(size_t bytes);
  void stop_waiting() { stalls_at_ = kNever; }

  std::string_view header(std::string_view name) const;

  InferencePtr new_inference() const;

  // Runs `task`, which is to read the message that has just come: on a helper if that will take long.
  void digest(std::function<void()> task);

  // Runs the request that the message holds, and empties it.
  void infer(const InferencePtr& inference, Done done);

  // Parses the message that has just come, and empties it. The call counts the result until it ends.
  void parse(Message& request, size_t max_bytes);

  // Counts a reply that does not count itself as an inference's does. Throws if there is no room for it.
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

// A call whose client sends one message.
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
