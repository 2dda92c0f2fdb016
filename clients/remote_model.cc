#include "clients/remote_model.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include <chrono>
#include <future>
#include <limits>

#include "clients/formats/bad_input.h"
#include "proto/infer.pb.h"
#include "proto/metadata.pb.h"
#include "proto/tensors.h"

namespace cameo {
namespace {

using Message = google::protobuf::MessageLite;

std::shared_ptr<grpc::Channel> open_channel(std::string_view address) {
  constexpr std::string_view kScheme = "grpc://";
  if (address.starts_with(kScheme)) address.remove_prefix(kScheme.size());
  if (address.starts_with("http://") || address.starts_with("https://")) {
    throw bad_input("this command speaks gRPC; give the server's gRPC address, such as localhost:8001");
  }
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(std::numeric_limits<int>::max());
  return grpc::CreateCustomChannel(std::string(address), grpc::InsecureChannelCredentials(), arguments);
}

Error error_from(const grpc::Status& status) {
  const std::string& message = status.error_message();
  switch (status.error_code()) {
    case grpc::INVALID_ARGUMENT: return {ErrorCode::kInvalidInput, message};
    case grpc::NOT_FOUND: return {ErrorCode::kNotFound, message};
    case grpc::UNIMPLEMENTED: return {ErrorCode::kUnsupported, "the server does not implement the call. " + message};
    case grpc::RESOURCE_EXHAUSTED: return {ErrorCode::kResourceExhausted, message};
    case grpc::DEADLINE_EXCEEDED: return {ErrorCode::kDeadlineExceeded, "no answer in time; raise --timeout"};
    case grpc::UNAVAILABLE:
      return {ErrorCode::kUnavailable, message + "; check that the server is ready, and that this is its gRPC port"};
    default: return {ErrorCode::kInternal, message};
  }
}

template <typename T, typename Field>
Tensor from_field(const std::vector<int64_t>& shape, const Field& field) {
  return Tensor::of(shape, std::vector<T>(field.begin(), field.end()));
}

// cameo and Triton answer with raw contents, but the protocol allows these too.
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

}  // namespace

class RemoteModel::Connection {
 public:
  explicit Connection(const RemoteOptions& options)
      : stub_(open_channel(options.address)), timeout_(options.timeout_seconds) {}

  void call(const std::string& method, const Message& request, Message& reply) {
    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() + std::chrono::ceil<std::chrono::milliseconds>(timeout_));
    const auto done = std::make_shared<std::promise<grpc::Status>>();
    const std::string path = "/inference.GRPCInferenceService/" + method;
    stub_.UnaryCall(&context, path, {}, &request, &reply,
                    [done](const grpc::Status& status) { done->set_value(status); });
    if (const grpc::Status status = done->get_future().get(); !status.ok()) throw error_from(status);
  }

 private:
  grpc::TemplatedGenericStub<Message, Message> stub_;
  std::chrono::duration<double> timeout_;
};

RemoteModel::RemoteModel(RemoteOptions options)
    : options_(std::move(options)), connection_(std::make_unique<Connection>(options_)) {
  inference::ModelMetadataRequest request;
  request.set_name(options_.model);
  request.set_version(options_.version);
  inference::ModelMetadataResponse metadata;
  connection_->call("ModelMetadata", request, metadata);

  for (const auto& input : metadata.inputs()) {
    std::vector<Extent> shape;
    for (const int64_t size : input.shape()) shape.push_back({size});
    inputs_.push_back(
        {.name = input.name(), .dtype = proto::parse_datatype(input.datatype()), .shape = std::move(shape)});
  }
}

RemoteModel::~RemoteModel() = default;

std::vector<NamedTensor> RemoteModel::run(const std::vector<NamedTensor>& inputs) {
  inference::ModelInferRequest request;
  request.set_model_name(options_.model);
  request.set_model_version(options_.version);
  for (const auto& [name, tensor] : inputs) {
    auto& input = *request.add_inputs();
    input.set_name(name);
    input.set_datatype(std::string(proto::datatype_name(tensor.dtype())));
    input.mutable_shape()->Assign(tensor.shape().begin(), tensor.shape().end());
    request.add_raw_input_contents(std::string(proto::bytes_of(proto::to_raw(tensor))));
  }
  if (request.ByteSizeLong() > std::numeric_limits<int>::max()) {
    throw bad_input("the inputs take {} bytes, past gRPC's limit of 2 GiB; send fewer at a time",
                    request.ByteSizeLong());
  }

  const auto reply = std::make_shared<inference::ModelInferResponse>();
  connection_->call("ModelInfer", request, *reply);

  std::vector<NamedTensor> outputs;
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

}  // namespace cameo
