// Calls a server that has the digit reader: blocking, asynchronously, and on a stream.
//
//   call localhost:8001

#include <cameo/client.h>

#include <cstdio>

int main(int argc, char** argv) try {
  const cameo::Client client(argc > 1 ? argv[1] : "localhost:8001");

  cameo::Tensor picture = cameo::Tensor::zeros(cameo::DType::kFloat32, {1, 8, 8});
  for (int row = 0; row < 8; ++row) picture.values<float>()[8 * row + 3] = picture.values<float>()[8 * row + 4] = 16;
  const cameo::RemoteRequest request{.model = "digits", .inputs = {{"picture", picture}}, .wanted = {"digit"}};
  const auto print = [](const char* way, const std::vector<cameo::NamedTensor>& outputs) {
    std::printf("%s: %ld\n", way, outputs[0].tensor.values<int64_t>()[0]);
  };

  auto later = client.infer_async(request);
  print("blocking", client.infer(request));
  print("asynchronous", later.get());

  cameo::ClientStream stream(client);
  stream.send({.model = "letters"});
  stream.send(request);
  try {
    stream.receive();
  } catch (const cameo::Error& error) {
    std::printf("refused: %s\n", error.what());
  }
  print("streaming", stream.receive());
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
