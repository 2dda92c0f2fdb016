#include "compiler.h"

#include <nvrtc.h>

#include "calls.h"

namespace cameo::gpu {
namespace {

constexpr std::string_view kDialect = R"(
#define KERNEL extern "C" __global__ __launch_bounds__(GROUP_SIZE)
#define DEVICE __device__ inline
#define GLOBAL
#define LOCAL
#define SHARED __shared__
#define POINTER(T, p) T* p
#define OPEN(T, p)
#define UNIFORM const __grid_constant__
#define GROUP_ID ((int)blockIdx.x)
#define LOCAL_ID ((int)threadIdx.x)
#define BARRIER __syncthreads()
#define CLAIM(p) (atomicCAS(p, 0, 1) == 0)
#define INF __int_as_float(0x7f800000)
)";

void check(nvrtcResult status, const char* function) {
  if (status != NVRTC_SUCCESS) fail(CAMEO_FAILED, "{}: {}", function, nvrtcGetErrorString(status));
}

void destroy_program(nvrtcProgram program) { nvrtcDestroyProgram(&program); }

}  // namespace

std::string compile_to_cubin(const std::string& text, int architecture) {
  Owned<nvrtcProgram, destroy_program> program;
  CALL(nvrtcCreateProgram, program.place(), (std::string(kDialect) + text).c_str(), "kernel.cu", 0, nullptr, nullptr);

  // As on the cpu, only the source may fuse a multiply and an add.
  const std::string target = fmt::format("--gpu-architecture=sm_{}", architecture);
  const std::array options{target.c_str(), "--std=c++17", "--fmad=false", "--disable-warnings"};
  const nvrtcResult status = nvrtcCompileProgram(program, options.size(), options.data());
  size_t size = 0;
  if (status != NVRTC_SUCCESS) {
    CALL(nvrtcGetProgramLogSize, program, &size);
    std::string log(size, '\0');
    CALL(nvrtcGetProgramLog, program, log.data());
    fail(CAMEO_FAILED, "a kernel does not compile for sm_{}: {}: {}", architecture, nvrtcGetErrorString(status), log);
  }
  CALL(nvrtcGetCUBINSize, program, &size);
  std::string cubin(size, '\0');
  CALL(nvrtcGetCUBIN, program, cubin.data());
  return cubin;
}

}  // namespace cameo::gpu
