#define CL_TARGET_OPENCL_VERSION 120

#include <CL/cl.h>
#include <CL/cl_ext.h>
#include <clblast_c.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <vector>

#include "../driver.h"

namespace cameo::gpu {
namespace {

// An OpenCL buffer is a handle, so a pointer into one is passed as two arguments: the buffer and an offset.
constexpr std::string_view kDialect = R"(
#pragma OPENCL FP_CONTRACT OFF
#define KERNEL __kernel
#define DEVICE static inline
#define GLOBAL __global
#define LOCAL __local
#define SHARED __local
#define POINTER(T, p) __global char* p##_buffer, ulong p##_offset
#define OPEN(T, p) __global T* p = (__global T*)(p##_buffer + p##_offset)
#define UNIFORM const
#define GROUP_ID ((int)get_group_id(0))
#define LOCAL_ID ((int)get_local_id(0))
#define BARRIER barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define CLAIM(p) (atomic_cmpxchg(p, 0, 1) == 0)
#define INF INFINITY
)";

void check(cl_int status, const char* function) {
  if (status == CL_SUCCESS) return;
  if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY ||
      status == CL_INVALID_BUFFER_SIZE) {
    fail(CAMEO_OUT_OF_MEMORY, "out of memory: {} gave OpenCL's error {}", function, status);
  }
  fail(CAMEO_FAILED, "{} gave OpenCL's error {}", function, status);
}

#define CALL(function, ...) check(function(__VA_ARGS__), #function)

// This calls a function that returns an object and writes its status through its last argument.
#define MAKE(function, ...)                     \
  [&] {                                         \
    cl_int status = CL_SUCCESS;                 \
    auto made = function(__VA_ARGS__, &status); \
    check(status, #function);                   \
    return made;                                \
  }()

template <typename T>
T property(cl_device_id device, cl_device_info name) {
  T value{};
  CALL(clGetDeviceInfo, device, name, sizeof(value), &value, nullptr);
  return value;
}

bool is_gpu(cl_device_id device) {
  return (property<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0;
}

// Returns the devices of every platform, GPUs first.
std::vector<cl_device_id> all_devices() {
  cl_uint count = 0;
  const cl_int status = clGetPlatformIDs(0, nullptr, &count);
  if (status == CL_PLATFORM_NOT_FOUND_KHR || (status == CL_SUCCESS && count == 0)) {
    fail(CAMEO_DECLINED,
         "no OpenCL driver is installed; install your GPU's, or pocl-opencl-icd to run on the processor");
  }
  check(status, "clGetPlatformIDs");
  std::vector<cl_platform_id> platforms(count);
  CALL(clGetPlatformIDs, count, platforms.data(), nullptr);

  std::vector<cl_device_id> devices;
  for (cl_platform_id platform : platforms) {
    const cl_int found = clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count);
    if (found == CL_DEVICE_NOT_FOUND) continue;
    check(found, "clGetDeviceIDs");
    devices.resize(devices.size() + count);
    CALL(clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL, count, devices.data() + devices.size() - count, nullptr);
  }
  std::ranges::stable_partition(devices, is_gpu);
  return devices;
}

class OpenclDriver final : public Driver {
 public:
  explicit OpenclDriver(cl_device_id device)
      : device_(device),
        context_(MAKE(clCreateContext, nullptr, 1, &device, nullptr, nullptr)),
        queue_(MAKE(clCreateCommandQueue, context_, device, 0)) {
    if (property<size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE) < kGroupSize) {
      fail(CAMEO_DECLINED, "it does not allow work-groups of {}", kGroupSize);
    }
    // For large batched products CLBlast has a second kernel, which ignores the offset of an operand that needs no
    // padding. This keeps it to the first.
    const char* name = "XGEMM_MIN_INDIRECT_SIZE";
    const size_t never = size_t{1} << 20;
    CALL(CLBlastOverrideParameters, device, "GemmRoutine", CLBlastPrecisionSingle, 1, &name, &never);
  }

  cameo_device describe() const override {
    // A copy's cost is that of PCIe 3, with a driver's usual delay.
    cameo_device info{.is_gpu = is_gpu(device_),
                      .memory_bytes = property<cl_ulong>(device_, CL_DEVICE_GLOBAL_MEM_SIZE),
                      .copy_seconds = 20e-6,
                      .copy_bytes_per_second = 1e10};
    const auto name = property<std::array<char, 1024>>(device_, CL_DEVICE_NAME);
    fmt::format_to_n(info.description, sizeof(info.description) - 1, "{}", name.data());
    return info;
  }

  void* allocate(size_t bytes) override {
    // Addresses are made up, and never used twice. The gap keeps the end of one buffer from being the next one's start.
    constexpr uintptr_t kGap = 4096;
    buffers_[next_address_] = MAKE(clCreateBuffer, context_, CL_MEM_READ_WRITE, bytes, nullptr);
    const uintptr_t address = next_address_;
    next_address_ += (bytes / kGap + 2) * kGap;
    return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
  }

  void release(void* address) override {
    CALL(clReleaseMemObject, buffers_.extract(reinterpret_cast<uintptr_t>(address)).mapped());
  }

  void upload(void* to, const void* from, size_t bytes) override {
    const auto [buffer, offset] = find(to);
    CALL(clEnqueueWriteBuffer, queue_, buffer, CL_TRUE, offset, bytes, from, 0, nullptr, nullptr);
  }

  void download(void* to, const void* from, size_t bytes) override {
    const auto [buffer, offset] = find(from);
    CALL(clEnqueueReadBuffer, queue_, buffer, CL_TRUE, offset, bytes, to, 0, nullptr, nullptr);
  }

  Program compile(const std::string& text) override {
    const std::string source = std::string(kDialect) + text;
    const char* start = source.c_str();
    const std::unique_ptr<_cl_program, decltype(&clReleaseProgram)> program(
        MAKE(clCreateProgramWithSource, context_, 1, &start, nullptr), clReleaseProgram);
    const bool can_round =
        property<cl_device_fp_config>(device_, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
    const char* options = can_round ? "-w -cl-fp32-correctly-rounded-divide-sqrt" : "-w";
    const cl_int status = clBuildProgram(program.get(), 1, &device_, options, nullptr, nullptr);
    if (status == CL_BUILD_PROGRAM_FAILURE) {
      size_t size = 0;
      CALL(clGetProgramBuildInfo, program.get(), device_, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
      std::string log(size, '\0');
      CALL(clGetProgramBuildInfo, program.get(), device_, CL_PROGRAM_BUILD_LOG, size, log.data(), nullptr);
      fail(CAMEO_FAILED, "a kernel does not compile: {}", log);
    }
    check(status, "clBuildProgram");
    return MAKE(clCreateKernel, program.get(), "run");
  }

  void launch(Program program, int64_t groups, std::span<void* const> pointers,
              std::span<const int32_t> args) override {
    auto* kernel = static_cast<cl_kernel>(program);
    cl_uint index = 0;
    for (const void* pointer : pointers) {
      const auto [buffer, offset] = find(pointer);
      CALL(clSetKernelArg, kernel, index++, sizeof(cl_mem), static_cast<const void*>(&buffer));
      CALL(clSetKernelArg, kernel, index++, sizeof(offset), &offset);
    }
    CALL(clSetKernelArg, kernel, index, args.size_bytes(), args.data());
    const size_t group_size = kGroupSize, threads = groups * group_size;
    CALL(clEnqueueNDRangeKernel, queue_, kernel, 1, nullptr, &threads, &group_size, 0, nullptr, nullptr);
  }

  // This always uses the batched routine, since each of CLBlast's routines takes seconds to compile.
  void multiply(const Product& p) override {
    const auto layout = [](const Matrix& matrix) {
      return matrix.transposed ? CLBlastTransposeYes : CLBlastTransposeNo;
    };
    const Location a = find(p.a.data), b = find(p.b.data), c = find(p.c.data);
    // CLBlast refuses a stride of 0, even for one product.
    const int64_t c_stride = std::max<int64_t>(p.c.batch_stride, 1);
    CALL(CLBlastSgemmStridedBatched, CLBlastLayoutRowMajor, layout(p.a), layout(p.b), p.rows, p.columns, p.depth, 1.0f,
         a.buffer, a.offset / sizeof(float), p.a.pitch, p.a.batch_stride, b.buffer, b.offset / sizeof(float), p.b.pitch,
         p.b.batch_stride, 0.0f, c.buffer, c.offset / sizeof(float), p.c.pitch, c_stride, p.batch, &queue_, nullptr);
  }

  void wait() override { CALL(clFinish, queue_); }

 private:
  struct Location {
    cl_mem buffer;
    cl_ulong offset;
  };

  // An empty tensor's address may lie anywhere.
  Location find(const void* pointer) const {
    const auto address = reinterpret_cast<uintptr_t>(pointer);
    const auto above = buffers_.upper_bound(address);
    if (above == buffers_.begin()) return {above->second, 0};
    return {std::prev(above)->second, address - std::prev(above)->first};
  }

  cl_device_id device_;
  cl_context context_;
  cl_command_queue queue_;
  std::map<uintptr_t, cl_mem> buffers_;
  // The addresses lie above the host's, so that a mistaken read cannot pass unnoticed.
  uintptr_t next_address_ = uintptr_t{1} << 48;
};

}  // namespace

const char kDriverName[] = "opencl";

std::unique_ptr<Driver> open_driver(int number) {
  const std::vector<cl_device_id> devices = all_devices();
  if (number >= devices.size()) fail(CAMEO_DECLINED, "there is no such device: OpenCL has {}", devices.size());
  return std::make_unique<OpenclDriver>(devices[number]);
}

}  // namespace cameo::gpu
