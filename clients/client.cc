#include "cameo/client.h"

#include <fmt/core.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/support/sync_stream.h>

#include <limits>
#include <thread>

#include "proto/infer.pb.h"
#include "proto/metadata.pb.h"
#include "proto/tensors.h"

namespace cameo {
namespace {

using Message = google::protobuf::MessageLite;
using Outputs = std::vector<NamedTensor>;

constexpr const char* kMetadataMethod = "/inference.GRPCInferenceService/ModelMetadata";
constexpr const char* kInferMethod = "/inference.GRPCInferenceService/ModelInfer";
constexpr const char* kStreamMethod = "/inference.GRPCInferenceService/ModelStreamInfer";

bool remove_prefix(std::string& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.erase(0, prefix.size());
  return true;
}

std::shared_ptr<grpc::Channel> open_channel(std::string address, const ClientOptions& options) {
  const bool uses_tls = !remove_prefix(address, "grpc://") && remove_prefix(address, "grpcs://");
  if (address.starts_with("http://") || address.starts_with("https://")) {
    throw Error(ErrorCode::kInvalidInput, "this client speaks gRPC; give the gRPC address, such as localhost:8001");
  }
  if (!uses_tls && !(options.authority + options.certificate + options.private_key).empty()) {
    throw Error(ErrorCode::kInvalidInput, "certificates are for TLS; start the address with grpcs://");
  }
  if (options.certificate.empty() != options.private_key.empty()) {
    throw Error(ErrorCode::kInvalidInput, "a client's certificate and its private key go together; give both");
  }
  // gRPC aborts the process if metadata has any other character.
  if (std::ranges::any_of(options.api_key, [](unsigned char c) { return c <= ' ' || c > '~'; })) {
    throw Error(ErrorCode::kInvalidInput, "an API key has only ASCII characters, and no space or line break");
  }
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(std::numeric_limits<int>::max());
  return grpc::CreateCustomChannel(
      address,
      uses_tls ? grpc::SslCredentials({options.authority, options.private_key, options.certificate})
               : grpc::InsecureChannelCredentials(),
      arguments);
}

Error error_from(const grpc::Status& status) {
  const std::string& message = status.error_message();
  switch (status.error_code()) {
    case grpc::INVALID_ARGUMENT:
    case grpc::UNAUTHENTICATED:
    case grpc::PERMISSION_DENIED: return {ErrorCode::kInvalidInput, message};
    case grpc::NOT_FOUND: return {ErrorCode::kNotFound, message};
    case grpc::UNIMPLEMENTED: return {ErrorCode::kUnsupported, "the server does not implement the call. " + message};
    case grpc::RESOURCE_EXHAUSTED: return {ErrorCode::kResourceExhausted, message};
    case grpc::CANCELLED: return {ErrorCode::kCancelled, message};
    case grpc::DEADLINE_EXCEEDED: return {ErrorCode::kDeadlineExceeded, "no answer came within the timeout"};
    case grpc::UNAVAILABLE:
      return {ErrorCode::kUnavailable, message + "; check that the server is ready, and that this is its gRPC port"};
    case grpc::OK: return {ErrorCode::kUnavailable, "the server has ended the stream"};
    default: return {ErrorCode::kInternal, message};
  }
}

inference::ModelInferRequest message_for(const RemoteRequest& request) {
  inference::ModelInferRequest message;
  message.set_model_name(request.model);
  message.set_model_version(request.version);
  for (const auto& [name, tensor] : request.inputs) {
    auto& input = *message.add_inputs();
    input.set_name(name);
    input.set_datatype(std::string(proto::datatype_name(tensor.dtype())));
    input.mutable_shape()->Assign(tensor.shape().begin(), tensor.shape().end());
    message.add_raw_input_contents(std::string(proto::bytes_of(proto::to_raw(tensor))));
  }
  for (const std::string& name : request.wanted) message.add_outputs()->set_name(name);
  auto& parameters = *message.mutable_parameters();
  for (const auto& [key, value] : request.parameters) {
    if (const auto* flag = std::get_if<bool>(&value)) parameters[key].set_bool_param(*flag);
    if (const auto* number = std::get_if<int64_t>(&value)) parameters[key].set_int64_param(*number);
    if (const auto* number = std::get_if<double>(&value)) parameters[key].set_double_param(*number);
    if (const auto* text = std::get_if<std::string>(&value)) parameters[key].set_string_param(*text);
  }
  if (request.sequence_id != 0) {
    parameters["sequence_id"].set_int64_param(static_cast<int64_t>(request.sequence_id));
    parameters["sequence_start"].set_bool_param(request.sequence_start);
    parameters["sequence_end"].set_bool_param(request.sequence_end);
  }
  if (const size_t bytes = message.ByteSizeLong(); bytes > std::numeric_limits<int>::max()) {
    throw Error(ErrorCode::kInvalidInput,
                fmt::format("the inputs take {} bytes, past gRPC's limit of 2 GiB; send fewer at a time", bytes));
  }
  return message;
}

template <typename T, typename Field>
Tensor from_field(const std::vector<int64_t>& shape, const Field& field) {
  return Tensor::of(shape, std::vector<T>(field.begin(), field.end()));
}

// cameo and Triton answer with raw contents, but the protocol allows typed contents too.
Tensor from_typed_contents(DType dtype, const std::vector<int64_t>& shape,
                           const inference::InferTensorContents& contents) {
  if (dtype == DType::kString) return from_field<std::string>(shape, contents.bytes_contents());
  if (dtype == DType::kBool) return from_field<bool>(shape, contents.bool_contents());
  if (dtype == DType::kInt64) return from_field<int64_t>(shape, contents.int64_contents());
  if (dtype == DType::kUint64) return from_field<uint64_t>(shape, contents.uint64_contents());
  if (dtype == DType::kFloat64) return from_field<double>(shape, contents.fp64_contents());
  if (is_float(dtype)) return from_field<float>(shape, contents.fp32_contents()).cast(dtype);
  if (is_signed(dtype)) return from_field<int32_t>(shape, contents.int_contents()).cast(dtype);
  return from_field<uint32_t>(shape, contents.uint_contents()).cast(dtype);
}

Outputs outputs_of(const std::shared_ptr<const inference::ModelInferResponse>& reply) {
  Outputs outputs;
  for (int i = 0; i < reply->outputs_size(); ++i) {
    const auto& output = reply->outputs(i);
    const DType dtype = proto::parse_datatype(output.datatype());
    const std::vector<int64_t> shape(output.shape().begin(), output.shape().end());
    outputs.push_back({output.name(), i < reply->raw_output_contents_size()
                                          ? proto::from_raw(dtype, shape, reply->raw_output_contents(i), reply)
                                          : from_typed_contents(dtype, shape, output.contents())});
  }
  return outputs;
}

template <typename Tensors>
std::vector<Port> ports_of(const Tensors& tensors) {
  std::vector<Port> ports;
  for (const auto& tensor : tensors) {
    Port& port = ports.emplace_back(Port{.name = tensor.name(), .dtype = proto::parse_datatype(tensor.datatype())});
    port.shape.emplace();
    for (const int64_t size : tensor.shape()) port.shape->push_back({size});
  }
  return ports;
}

ModelInfo info_of(const std::shared_ptr<const inference::ModelMetadataResponse>& reply) {
  return {ports_of(reply->inputs()), ports_of(reply->outputs())};
}

}  // namespace

// Holds a gRPC channel, and the thread that finishes its calls.
class Client::Connection {
 public:
  Connection(const std::string& address, const ClientOptions& options)
      : channel(open_channel(address, options)), options_(options), finisher_([this] { finish_calls(); }) {}

  ~Connection() {
    queue_.Shutdown();
    finisher_.join();
  }

  void authorize(grpc::ClientContext& context) const {
    if (!options_.api_key.empty()) context.AddMetadata("authorization", "Bearer " + options_.api_key);
  }

  template <typename Reply, typename Result>
  std::future<Result> call(const char* method, const Message& request,
                           Result (*read)(const std::shared_ptr<const Reply>&)) {
    const auto call = std::make_shared<UnaryCall>();
    const auto reply = std::make_shared<Reply>();
    std::packaged_task<Result()> result([call = call, reply, read]() mutable {
      // The future keeps this function, and must not keep the call with it.
      const grpc::Status status = std::exchange(call, nullptr)->status;
      if (!status.ok()) throw error_from(status);
      return read(reply);
    });
    std::future<Result> future = result.get_future();

    const auto timeout = std::min<std::chrono::duration<double>>(options_.timeout, std::chrono::years(1));
    call->context.set_deadline(std::chrono::system_clock::now() +
                               std::chrono::ceil<std::chrono::milliseconds>(timeout));
    authorize(call->context);
    call->reader = grpc::TemplatedGenericStub<Message, Message>(channel).PrepareUnaryCall(&call->context, method,
                                                                                          request, &queue_);
    call->reader->StartCall();
    call->reader->Finish(reply.get(), &call->status, new Completion(std::move(result)));
    return future;
  }

  const std::shared_ptr<grpc::Channel> channel;

 private:
  using Completion = std::packaged_task<void()>;

  struct UnaryCall {
    grpc::ClientContext context;
    std::unique_ptr<grpc::ClientAsyncResponseReader<Message>> reader;
    grpc::Status status;
  };

  void finish_calls() {
    void* tag = nullptr;
    for (bool ok = false; queue_.Next(&tag, &ok);) (*std::unique_ptr<Completion>(static_cast<Completion*>(tag)))();
  }

  const ClientOptions options_;
  grpc::CompletionQueue queue_;
  std::thread finisher_;
};

Client::Client(const std::string& address, const ClientOptions& options)
    : connection_(std::make_unique<Connection>(address, options)) {}

Client::~Client() = default;

ModelInfo Client::info(const std::string& model, const std::string& version) const {
  inference::ModelMetadataRequest request;
  request.set_name(model);
  request.set_version(version);
  return connection_->call(kMetadataMethod, request, info_of).get();
}

std::future<Outputs> Client::infer_async(const RemoteRequest& request) const {
  return connection_->call(kInferMethod, message_for(request), outputs_of);
}

struct ClientStream::Rpc {
  grpc::ClientContext context;
  std::unique_ptr<grpc::ClientReaderWriter<Message, Message>> stream;
  std::optional<grpc::Status> end;
};

ClientStream::ClientStream(const Client& client) : call_(std::make_unique<Rpc>()) {
  // This opens the stream as protoc's generated stub would.
  using grpc::internal::RpcMethod;
  client.connection_->authorize(call_->context);
  call_->stream.reset(grpc::internal::ClientReaderWriterFactory<Message, Message>::Create(
      client.connection_->channel.get(), RpcMethod(kStreamMethod, RpcMethod::BIDI_STREAMING), &call_->context));
}

ClientStream::~ClientStream() {
  call_->context.TryCancel();
  if (!call_->end) call_->end = call_->stream->Finish();
}

// Only receive() can learn why a stream has broken, so a write that fails is left for it to report.
void ClientStream::send(const RemoteRequest& request) { call_->stream->Write(message_for(request)); }

Outputs ClientStream::receive() {
  const auto reply = std::make_shared<inference::ModelStreamInferResponse>();
  if (!call_->end && !call_->stream->Read(reply.get())) call_->end = call_->stream->Finish();
  if (call_->end) throw error_from(*call_->end);
  // A stream's errors carry no code.
  if (!reply->error_message().empty()) throw Error(ErrorCode::kInvalidInput, reply->error_message());
  return outputs_of({reply, &reply->infer_response()});
}

}  // namespace cameo
