#include "server/grpc/calls.h"

#include <google/protobuf/message.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <deque>
#include <mutex>

#include "server/diagnostics/errors.h"
#include "server/diagnostics/log.h"
#include "server/grpc/infer_codec.h"
#include "server/text/text.h"
#include "server/transport/deflate.h"

namespace cameo::server {
namespace {

// gRPC shows no progress within a message, so a large one gets extra time at this rate.
constexpr double kSlowestBytesPerSecond = 1 << 20;

// Raw contents are only copied, which is some ten times faster than the conversions that Service has in mind.
constexpr size_t kCopySpeedup = 10;

// A small message is not counted, because health must answer even when the memory has run out.
constexpr size_t kUncountedBytes = 1 << 16;

// Past this many unanswered requests a stream is not read, and flow control holds its client back.
constexpr size_t kMaxInFlight = 128;

grpc::StatusCode code_of(ErrorCode code) {
  switch (code) {
    case ErrorCode::kInvalidInput: return grpc::INVALID_ARGUMENT;
    case ErrorCode::kUnsupported: return grpc::UNIMPLEMENTED;
    case ErrorCode::kNotFound: return grpc::NOT_FOUND;
    case ErrorCode::kResourceExhausted: return grpc::RESOURCE_EXHAUSTED;
    case ErrorCode::kUnavailable: return grpc::UNAVAILABLE;
    case ErrorCode::kCancelled: return grpc::CANCELLED;
    case ErrorCode::kDeadlineExceeded: return grpc::DEADLINE_EXCEEDED;
    default: return grpc::INTERNAL;
  }
}

grpc::Status status_of(const Error& error) { return {code_of(error.code()), printable(error.what())}; }

grpc::ByteBuffer buffer_of(const Rope& rope) {
  using Owner = std::shared_ptr<const void>;
  std::vector<grpc::Slice> slices;
  slices.reserve(rope.pieces().size());
  for (const Rope::Piece& piece : rope.pieces()) {
    slices.emplace_back(
        const_cast<char*>(piece.bytes.data()), piece.bytes.size(),
        [](void* owner) { delete static_cast<Owner*>(owner); }, new Owner(piece.owner));
  }
  return {slices.data(), slices.size()};
}

// The server turns off gRPC's own decompression, which has no bound. A compressed message is known by its first byte:
// gzip's is no tag at all, and zlib's is that of a field which no request has.
std::optional<Wrapper> wrapper_of(grpc::ByteBuffer& message) {
  const void* data = nullptr;
  int size = 0;
  grpc::ProtoBufferReader reader(&message);
  while (size == 0) {
    if (!reader.Next(&data, &size)) return std::nullopt;
  }
  switch (*static_cast<const uint8_t*>(data)) {
    case 0x1f: return Wrapper::kGzip;
    case 0x78: return Wrapper::kZlib;
    default: return std::nullopt;
  }
}

void inflate_message(grpc::ByteBuffer& message, size_t max_bytes) {
  const std::optional<Wrapper> wrapper = wrapper_of(message);
  if (!wrapper) return;
  Rope packed;
  grpc::ProtoBufferReader reader(&message);
  const void* data = nullptr;
  for (int size = 0; reader.Next(&data, &size);) {
    packed.append(Rope::Piece{{static_cast<const char*>(data), static_cast<size_t>(size)}});
  }
  const std::optional<Rope> plain = inflated(packed, *wrapper, max_bytes);
  if (!plain)
    fail(ErrorCode::kResourceExhausted, "the message inflates past --grpc-max-input-size, {} bytes", max_bytes);
  message = buffer_of(*plain);
}

class UnaryCall : public GrpcCall {
 public:
  using GrpcCall::GrpcCall;

 protected:
  virtual void on_message() = 0;

  void reply(const Rope& rope, Continuation on_sent = {}) {
    wait_for_client(rope.size());
    stream.WriteAndFinish(buffer_of(rope), {}, grpc::Status::OK, then(std::move(on_sent)));
  }

  void refuse(const Error& error) { stream.Finish(status_of(error), then()); }

 private:
  void serve() override {
    wait_for_client(0);
    stream.Read(&message_, then([this](bool ok) {
      stop_waiting();
      ok ? on_message() : refuse({ErrorCode::kInvalidInput, "the call has no message"});
    }));
  }
};

class OperationCall : public UnaryCall {
 public:
  OperationCall(Service& service, const Operation& operation)
      : UnaryCall(service, operation.permission), operation_(operation) {}

 private:
  void on_message() override {
    digest([this, self = shared_from_this()] {
      const MessagePtr request(operation_.request_type.New());
      if (const auto error = attempt([&] { parse(*request); })) return refuse(*error);
      operation_.perform(service_, request, [this, self](const Message& answer, const std::optional<Error>& error) {
        error ? refuse(*error) : reply(Rope(answer.SerializeAsString()));
      });
    });
  }

  void parse(Message& request) {
    if (message_.Length() > max_bytes()) {
      fail(ErrorCode::kResourceExhausted, "a {}Request may have at most {} bytes", operation_.name, max_bytes());
    }
    inflate_message(message_, max_bytes());
    message_memory_ = {};
    if (message_.Length() > kUncountedBytes) message_memory_ = MemoryReservation(2 * message_.Length());
    grpc::ProtoBufferReader wire(&message_);
    if (!request.ParseFromZeroCopyStream(&wire)) reject("the message is not a {}Request", operation_.name);
  }

  // Only a load has much to say, and a message of unknown fields grows eightfold as it is parsed.
  size_t max_bytes() const {
    const ServerOptions& options = service_.options();
    const bool may_load =
        operation_.pace == Operation::Pace::kLoads && options.repository.mode == ControlMode::kExplicit;
    return may_load ? options.limits.grpc_message_bytes : std::min(kUncountedBytes, options.limits.grpc_message_bytes);
  }

  const Operation& operation_;
};

class InferenceCall : public UnaryCall {
 public:
  explicit InferenceCall(Service& service) : UnaryCall(service, Permission::kInfer) {}

  void cancel() override {
    cancelled_ = true;
    if (inference_) inference_->cancel();
  }

 private:
  void on_message() override {
    inference_ = new_inference();
    inference_->cancelled = cancelled_;
    digest([this, self = shared_from_this()] {
      infer(inference_, [this, self] {
        Rope rope;
        if (!inference_->error) inference_->error = attempt([&] { rope = grpc_codec::encode(*inference_); });
        if (!inference_->error) return reply(rope, [this](bool ok) { Service::settle(*inference_, ok); });
        Service::settle(*inference_, false);
        refuse(*inference_->error);
      });
    });
  }

  // Both are set on the queue's thread alone.
  InferencePtr inference_;
  bool cancelled_ = false;
};

// Runs its requests as they come, and answers them in that order.
class StreamCall : public GrpcCall {
 public:
  explicit StreamCall(Service& service) : GrpcCall(service, Permission::kInfer) {}

  void cancel() override {
    const std::lock_guard lock(mutex_);
    cancelled_ = true;
    for (const Exchange& exchange : exchanges_) exchange.inference->cancel();
  }

 private:
  struct Exchange {
    InferencePtr inference;
    std::optional<Rope> reply;
  };

  void serve() override {
    errors_end_it_ = header("triton_grpc_error") == "true";
    update([] {});
  }

  // Makes a change under the lock, then starts whatever it has made possible.
  template <typename Change>
  void update(const Change& change) {
    const std::lock_guard lock(mutex_);
    change();
    if (finished_) return abandon_replies();
    if (!reading_ && !read_all_ && exchanges_.size() < kMaxInFlight) {
      reading_ = true;
      stream.Read(&message_, then([this](bool ok) { on_read(ok); }));
    }
    if (writing_) return;
    if (exchanges_.empty() && read_all_) {
      finish(grpc::Status::OK);
    } else if (!exchanges_.empty() && exchanges_.front().reply) {
      write(exchanges_.front());
    }
  }

  // The next read starts only when this request is in its queue, which keeps the steps of a sequence in order.
  void on_read(bool ok) {
    if (!ok) return update([this] { read_all_ = true; });
    Exchange* exchange = nullptr;
    update([&] {
      exchange = &exchanges_.emplace_back(Exchange{new_inference()});
      exchange->inference->cancelled = cancelled_ || finished_;
    });
    digest([this, self = shared_from_this(), exchange] {
      infer(InferencePtr(exchange->inference), [this, self, exchange] { on_answer(*exchange); });
      update([this] { reading_ = false; });
    });
  }

  void on_answer(Exchange& exchange) {
    Inference& inference = *exchange.inference;
    Rope rope;
    if (auto error = attempt([&] { rope = grpc_codec::encode_for_stream(inference); })) {
      inference.error = std::move(error);
      rope = grpc_codec::encode_for_stream(inference);
    }
    if (inference.error) {
      Service::settle(inference, false);
      // A refusal may wait long for its turn, and nothing counts it.
      inference.error = Error(inference.error->code(), printable(inference.error->what()));
      inference.inputs.clear();
      inference.requested.clear();
    }
    update([&] { exchange.reply = std::move(rope); });
  }

  void write(const Exchange& exchange) {
    if (errors_end_it_ && exchange.inference->error) return finish(status_of(*exchange.inference->error));
    writing_ = true;
    wait_for_client(exchange.reply->size());
    stream.Write(buffer_of(*exchange.reply), then([this](bool ok) {
                   stop_waiting();
                   update([&] {
                     Service::settle(*exchanges_.front().inference, ok);
                     writing_ = false;
                     exchanges_.pop_front();
                   });
                 }));
  }

  void finish(const grpc::Status& status) {
    finished_ = true;
    for (const Exchange& exchange : exchanges_) exchange.inference->cancel();
    abandon_replies();
    stream.Finish(status, then());
  }

  void abandon_replies() {
    for (const Exchange& exchange : exchanges_) {
      if (exchange.reply) Service::settle(*exchange.inference, false);
    }
  }

  bool errors_end_it_ = false;

  std::mutex mutex_;
  std::deque<Exchange> exchanges_;
  bool reading_ = false;
  bool read_all_ = false;
  bool writing_ = false;
  bool finished_ = false;
  bool cancelled_ = false;
};

}  // namespace

std::shared_ptr<GrpcCall> GrpcCall::for_operation(Service& service, const Operation& operation) {
  return std::make_shared<OperationCall>(service, operation);
}

std::shared_ptr<GrpcCall> GrpcCall::for_inference(Service& service) { return std::make_shared<InferenceCall>(service); }
std::shared_ptr<GrpcCall> GrpcCall::for_stream(Service& service) { return std::make_shared<StreamCall>(service); }

void GrpcCall::start() {
  const std::optional<Denial> denial = service_.access().check(permission_, header("authorization"));
  if (!denial) return serve();
  log(Level::kWarning, "access denied", {{"peer", context.peer()}, {"error", denial->reason}});
  stream.Finish({denial->key_is_known ? grpc::PERMISSION_DENIED : grpc::UNAUTHENTICATED, denial->reason}, then());
}

void* GrpcCall::then(Continuation next) {
  return new Continuation([self = shared_from_this(), next = std::move(next)](bool ok) {
    if (next) next(ok);
  });
}

void GrpcCall::wait_for_client(size_t bytes) {
  stalls_at_ = after(Clock::now(), service_.options().limits.client_timeout + Seconds(bytes / kSlowestBytesPerSecond));
}

std::string_view GrpcCall::header(std::string_view name) const {
  const auto found = context.client_metadata().find({name.data(), name.size()});
  return found == context.client_metadata().end() ? "" : std::string_view(found->second.data(), found->second.size());
}

InferencePtr GrpcCall::new_inference() const {
  auto inference = std::make_shared<Inference>();
  inference->traceparent = header("traceparent");
  inference->deadline = after(inference->received, context.deadline() - std::chrono::system_clock::now());
  return inference;
}

void GrpcCall::digest(std::function<void()> task) {
  const size_t bytes = message_.Length();
  // A message that has no room to wait has none for its tensors either, and is soon refused.
  if (bytes > kUncountedBytes && attempt([&] { message_memory_ = MemoryReservation(bytes); })) return task();
  // A few compressed bytes may be very many.
  service_.convert(wrapper_of(message_) ? SIZE_MAX : bytes / kCopySpeedup, std::move(task));
}

void GrpcCall::infer(const InferencePtr& inference, Done done) {
  const auto decode = [&] {
    const MemoryReservation memory = std::move(message_memory_);
    grpc::ByteBuffer taken;
    taken.Swap(&message_);
    inflate_message(taken, service_.options().limits.grpc_message_bytes);
    grpc::ProtoBufferReader wire(&taken);
    grpc_codec::decode(wire, taken.Length(), service_.shared_memory(), *inference);
  };
  service_.infer(inference, decode, std::move(done));
}

}  // namespace cameo::server
