#include <vector>

#include "blas.h"
#include "compiler.h"
#include "convolver.h"
#include "graphs.h"
#include "staging.h"

namespace cameo::gpu {
namespace {

// The workspace is shared by cuDNN and by cuBLASLt, which wants 32 MiB on Hopper.
constexpr size_t kWorkspaceBytes = size_t{128} << 20;

CUdeviceptr as_device_pointer(const void* address) { return reinterpret_cast<CUdeviceptr>(address); }
void* as_address(CUdeviceptr pointer) { return reinterpret_cast<void*>(pointer); }  // NOLINT(performance-no-int-to-ptr)

int attribute_of(CUdevice device, CUdevice_attribute attribute) {
  int value = 0;
  CALL(cuDeviceGetAttribute, &value, attribute, device);
  return value;
}

// This enters the primary context, since that is the one that cuBLASLt and cuDNN use.
CUcontext enter_context(CUdevice device) {
  CUcontext context = nullptr;
  CALL(cuDevicePrimaryCtxRetain, &context, device);
  CALL(cuCtxSetCurrent, context);
  return context;
}

CUstream new_stream() {
  CUstream stream = nullptr;
  CALL(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  return stream;
}

Workspace new_workspace() {
  CUdeviceptr memory = 0;
  CALL(cuMemAlloc, &memory, kWorkspaceBytes);
  return {as_address(memory), kWorkspaceBytes};
}

class CudaDriver final : public Driver {
 public:
  explicit CudaDriver(CUdevice device)
      : device_(device), has_pool_(attribute_of(device, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) != 0) {
    if (!has_pool_) return;
    // By default the pool gives all its free memory back at each synchronization, but a decoder allocates in every
    // step.
    cuuint64_t kept_bytes = cuuint64_t{256} << 20;
    CUmemoryPool pool = nullptr;
    CALL(cuDeviceGetDefaultMemPool, &pool, device);
    CALL(cuMemPoolSetAttribute, pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept_bytes);
  }

  cameo_device describe() const override {
    size_t free = 0, total = 0;
    CALL(cuMemGetInfo, &free, &total);
    // Copies go through pinned memory, so the host's memcpy limits their speed.
    cameo_device info{.is_gpu = 1, .memory_bytes = free, .copy_seconds = 10e-6, .copy_bytes_per_second = 1e10};
    CALL(cuDeviceGetName, info.description, sizeof(info.description), device_);
    return info;
  }

  void attach() override { CALL(cuCtxSetCurrent, context_); }

  void* allocate(size_t bytes) override {
    CUdeviceptr memory = 0;
    has_pool_ ? CALL(cuMemAllocAsync, &memory, bytes, stream_) : CALL(cuMemAlloc, &memory, bytes);
    return as_address(memory);
  }

  void release(void* address) override {
    if (!has_pool_) return CALL(cuMemFree, as_device_pointer(address));
    CALL(cuMemFreeAsync, as_device_pointer(address), stream_);
  }

  void upload(void* to, const void* from, size_t bytes) override {
    staging_.upload(as_device_pointer(to), static_cast<const std::byte*>(from), bytes);
  }

  void download(void* to, const void* from, size_t bytes) override {
    staging_.download(static_cast<std::byte*>(to), as_device_pointer(from), bytes);
  }

  Program compile(const std::string& text) override {
    const int architecture = 10 * attribute_of(device_, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                             attribute_of(device_, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    CUmodule module = nullptr;
    CALL(cuModuleLoadData, &module, compile_to_cubin(text, architecture).data());
    CUfunction function = nullptr;
    CALL(cuModuleGetFunction, &function, module, "run");
    return function;
  }

  void launch(Program program, int64_t groups, std::span<void* const> pointers,
              std::span<const int32_t> args) override {
    // cuLaunchKernel takes the address of each parameter, and only reads them.
    std::vector<void*> parameters;
    for (void* const& pointer : pointers) parameters.push_back(static_cast<void*>(const_cast<void**>(&pointer)));
    parameters.push_back(const_cast<int32_t*>(args.data()));
    CALL(cuLaunchKernel, static_cast<CUfunction>(program), groups, 1, 1, kGroupSize, 1, 1, 0, stream_,
         parameters.data(), nullptr);
  }

  void multiply(const Product& product) override { blas_.multiply(product); }
  bool convolve(const Convolution& convolution) override { return convolver_.convolve(convolution); }
  void submit(const std::string& key, const std::function<void()>& work) override { graphs_.submit(key, work); }
  void wait() override { CALL(cuStreamSynchronize, stream_); }

 private:
  CUdevice device_;
  bool has_pool_;
  CUcontext context_ = enter_context(device_);
  CUstream stream_ = new_stream();
  Workspace workspace_ = new_workspace();
  Staging staging_{stream_};
  Blas blas_{stream_, workspace_};
  Convolver convolver_{stream_, workspace_};
  Graphs graphs_{stream_};
};

}  // namespace

const char kDriverName[] = "cuda";

std::unique_ptr<Driver> open_driver(int number) {
  const CUresult started = cuInit(0);
  if (started == CUDA_ERROR_NO_DEVICE) fail(CAMEO_DECLINED, "NVIDIA's driver finds no GPU");
  if (started == CUDA_ERROR_STUB_LIBRARY)
    fail(CAMEO_DECLINED, "libcuda.so.1 is the toolkit's stub, not NVIDIA's driver");
  check(started, "cuInit");
  int version = 0, count = 0;
  CALL(cuDriverGetVersion, &version);
  if (version / 1000 < CUDA_VERSION / 1000) {
    fail(CAMEO_DECLINED, "NVIDIA's driver is for CUDA {}, and this module needs one for CUDA {}", version / 1000,
         CUDA_VERSION / 1000);
  }
  CALL(cuDeviceGetCount, &count);
  if (number >= count) fail(CAMEO_DECLINED, "there is no such device: CUDA has {}", count);
  CUdevice device = 0;
  CALL(cuDeviceGet, &device, number);
  return std::make_unique<CudaDriver>(device);
}

}  // namespace cameo::gpu
