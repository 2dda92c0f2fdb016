// Gives arbitrary bytes to the reader that $READER names. The reader may refuse them, but it must not crash or report
// an internal error. The working folder is one that corpus.py has made.

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <cstdlib>
#include <future>
#include <map>

#include "clients/cli/inputs/invented_inputs.h"
#include "clients/formats/file.h"
#include "clients/formats/json_reader.h"
#include "clients/formats/npy.h"
#include "clients/formats/npz.h"
#include "server/grpc/infer_codec.h"
#include "server/http/multipart.h"
#include "server/http/routes.h"
#include "tasks/speech/spectrogram.h"

namespace cameo {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMemoryLimit = 32 << 20;

Engine& engine() {
  static Engine engine(1);
  return engine;
}

// Returns a server with no sockets. It is never destroyed, since its threads outlive main.
server::Service& service() {
  static const server::ServerOptions options{.repository = {.paths = {"models"}}, .threads = 1};
  static server::Service& started = *[] {
    auto* service = new server::Service(options);
    for (const auto& [name, source] : server::find_models({"models"})) service->repository().load(name);
    service->mark_started();
    return service;
  }();
  return started;
}

std::string saved(const std::string& path, std::string_view bytes) {
  write_file(path, bytes);
  return path;
}

std::string take_line(std::string_view& text) {
  std::string line(text.substr(0, text.find('\n')));
  text.remove_prefix(std::min(text.size(), line.size() + 1));
  return line;
}

void read_model(std::string_view bytes) {
  const Model model(engine(), saved("model.onnx", bytes));
  cli::InputInventor inventor(model.info().inputs, {}, {});
  Request request{.deadline = std::chrono::steady_clock::now() + 100ms};
  for (const Port& port : model.info().inputs) {
    if (!port.has_default) request.inputs.push_back({port.name, inventor.value_for(port)});
  }
  Request* const list[] = {&request};
  model.run(list);
  if (request.error) throw Error(*request.error);
}

void read_json(std::string_view bytes) {
  parse_json_inputs(bytes, {{"floats", DType::kFloat16, {}, std::vector<Extent>{{-1}, {2}}},
                            {"integers", DType::kUint64},
                            {"text", DType::kString},
                            {"sequence", DType::kSequence, {DType::kInt8}},
                            {"optional", DType::kOptional, {DType::kBool}},
                            {"map", DType::kMap, {DType::kInt64, DType::kFloat32}}});
}

// The bytes are lines with the method, the path, and one header's name and value, followed by the body.
void read_http(std::string_view bytes) {
  static const std::unique_ptr<server::HttpHandler> routes = server::inference_routes(service());
  const auto request = std::make_shared<server::HttpRequest>(
      server::HttpRequest{take_line(bytes), take_line(bytes), {{take_line(bytes), take_line(bytes)}}});
  request->body.append(bytes, bytes.size());
  if (routes->screen(*request)) return;
  const auto status = std::make_shared<std::promise<int>>();
  routes->handle(request, [status](const server::HttpResponse& response) { status->set_value(response.status); });
  if (status->get_future().get() == 500) throw Error(ErrorCode::kInternal, "the status is 500");
}

void read_grpc(std::string_view bytes) {
  constexpr int kSliceBytes = 7;  // gRPC delivers a message in pieces
  google::protobuf::io::ArrayInputStream wire(bytes.data(), static_cast<int>(bytes.size()), kSliceBytes);
  const auto inference = std::make_shared<server::Inference>();
  const auto done = std::make_shared<std::promise<void>>();
  const auto decode = [&] { server::grpc_codec::decode(wire, bytes.size(), service().shared_memory(), *inference); };
  service().infer(inference, decode, [done] { done->set_value(); });
  done->get_future().wait();
  server::grpc_codec::encode_for_stream(*inference);
  if (inference->error) throw Error(*inference->error);
}

void read_config(std::string_view bytes) {
  server::Repository& repository = service().repository();
  saved("models/configured/config.pbtxt", bytes);
  repository.load("configured");
  repository.unload("configured", false);
}

void read_sound(std::string_view bytes) {
  static const tasks::MelFilters filters(80);
  tasks::Spectrogram(bytes, filters).window(0);
}

// The first line is the Content-Type.
void read_form(std::string_view bytes) {
  const std::string content_type = take_line(bytes);
  server::parse_form(content_type, bytes);
}

const std::map<std::string, void (*)(std::string_view)> kReaders = {
    {"model", read_model},
    {"npy", [](std::string_view bytes) { parse_npy(bytes); }},
    {"npz", [](std::string_view bytes) { read_npz(saved("arrays.npz", bytes)); }},
    {"json", read_json},
    {"sound", read_sound},
    {"form", read_form},
    {"http", read_http},
    {"grpc", read_grpc},
    {"config", read_config}};

}  // namespace
}  // namespace cameo

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const auto read = cameo::kReaders.at(std::getenv("READER"));
  cameo::set_memory_limit(cameo::kMemoryLimit);
  try {
    read({reinterpret_cast<const char*>(data), size});
  } catch (const cameo::Error& error) {
    if (error.code() == cameo::ErrorCode::kInternal) throw;
  }
  return 0;
}
