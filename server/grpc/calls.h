#pragma once

#include <grpcpp/server_context.h>
#include <grpcpp/support/async_stream.h>
#include <grpcpp/support/byte_buffer.h>

#include <atomic>
#include <functional>
#include <memory>

#include "server/operations.h"
#include "server/service.h"

namespace cameo::server {

// Each tag of a completion queue is one of these, on the heap. It runs once, on the queue's thread.
using Continuation = std::function<void(bool ok)>;

// One RPC. Even a unary one is served as a stream of raw messages, so that its key is checked before its message is
// read, and so that tensors are not copied on their way through protobuf.
class GrpcCall : public std::enable_shared_from_this<GrpcCall> {
 public:
  static std::shared_ptr<GrpcCall> for_operation(Service& service, const Operation& operation);
  static std::shared_ptr<GrpcCall> for_inference(Service& service);
  static std::shared_ptr<GrpcCall> for_stream(Service& service);

  GrpcCall(Service& service, Permission permission) : service_(service), permission_(permission) {}
  virtual ~GrpcCall() = default;

  // Once gRPC has filled in the context.
  void start();

  // The client has gone, or its deadline has passed.
  virtual void cancel() {}

  bool has_stalled(Time now) const { return now > stalls_at_.load(); }

  std::shared_ptr<void> hold_on_queue;
  grpc::ServerContext context;
  grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer> stream{&context};

 protected:
  virtual void serve() = 0;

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

  Service& service_;
  grpc::ByteBuffer message_;
  MemoryReservation message_memory_;

 private:
  const Permission permission_;
  std::atomic<Time> stalls_at_ = kNever;
};

}  // namespace cameo::server
