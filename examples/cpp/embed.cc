// Runs the digit reader inside this program, with no server.
//
//   embed examples/digits/model.onnx

#include <cameo/engine.h>
#include <cameo/model.h>

#include <cstdio>

int main(int argc, char** argv) try {
  cameo::Engine engine;
  const cameo::Model model(engine, argc > 1 ? argv[1] : "model.onnx");

  cameo::Tensor picture = cameo::Tensor::zeros(cameo::DType::kFloat32, {1, 8, 8});
  for (int row = 0; row < 8; ++row) picture.values<float>()[8 * row + 3] = picture.values<float>()[8 * row + 4] = 16;

  const std::vector<cameo::Tensor> outputs = model.run({{"picture", picture}});
  std::printf("An upright stroke is a %ld\n", outputs[0].values<int64_t>()[0]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
