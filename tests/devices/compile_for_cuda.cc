// Compiles for sm_90 each kernel that $CAMEO_GPU_KERNELS has gathered in a folder. It needs no GPU.

#include <fmt/core.h>

#include <filesystem>
#include <fstream>
#include <iterator>

#include "engine/executors/gpu/cuda/compiler.h"

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): a missing folder fails the test either way
  int compiled = 0, failed = 0;
  for (const std::filesystem::path& path : std::filesystem::directory_iterator(argc > 1 ? argv[1] : ".")) {
    std::ifstream file(path);
    try {
      const std::string cubin = cameo::gpu::compile_to_cubin({std::istreambuf_iterator<char>(file), {}}, 90);
      if (cubin.find(".text.run") == std::string::npos) throw std::runtime_error("it has no kernel named run");
      ++compiled;
    } catch (const std::exception& error) {
      fmt::print("{}: {}\n", path.string(), error.what());
      ++failed;
    }
  }
  fmt::print("{} kernels compiled for sm_90, and {} did not\n", compiled, failed);
  return compiled > 0 && failed == 0 ? 0 : 1;
}
