#include "gpu.h"

#include <cstdlib>
#include <fstream>
#include <limits>

namespace cameo::gpu {
namespace {

// This is the record that report() in kernels/source.cc writes.
struct Fault {
  int64_t is_claimed;
  int64_t call;
  int64_t index;
  int64_t length;  // This is -1 for a division by zero.
};

template <typename T>
void append_bytes(std::string& key, const T* items, size_t count) {
  key.append(reinterpret_cast<const char*>(items), count * sizeof(T));
}

// Appends to the key everything that decides what the call launches.
void append_call(std::string& key, const cameo_call& call) {
  append_bytes(key, &static_cast<const Kernel*>(call.kernel)->id, 1);
  append_bytes(key, &call.scratch, 1);
  append_bytes(key, call.sizes, call.size_count);
  for (const auto tensors : {std::span(call.inputs, call.input_count), std::span(call.outputs, call.output_count)}) {
    for (const cameo_tensor& tensor : tensors) {
      append_bytes(key, &tensor.data, 1);
      append_bytes(key, tensor.shape, tensor.rank);
      append_bytes(key, tensor.strides, tensor.rank);
    }
  }
}

void check_indices(const cameo_call& call) {
  for (const auto tensors : {std::span(call.inputs, call.input_count), std::span(call.outputs, call.output_count)}) {
    for (const cameo_tensor& tensor : tensors) {
      int64_t count = 1, reach = 0;
      for (int axis = 0; axis < tensor.rank; ++axis) {
        count *= tensor.shape[axis];
        reach += std::abs((tensor.shape[axis] - 1) * tensor.strides[axis]);
      }
      if (count > 0) as_index(std::max(count, reach));
    }
  }
}

}  // namespace

int32_t as_index(int64_t number) {
  // The margin is for the last group's idle threads.
  constexpr int64_t kLargest = std::numeric_limits<int32_t>::max() - kGroupSize;
  if (std::abs(number) > kLargest) {
    fail(CAMEO_OUT_OF_MEMORY, "{} elements are past the limit of {} for one tensor on a GPU", number, kLargest);
  }
  return static_cast<int32_t>(number);
}

Gpu::Gpu(std::unique_ptr<Driver> driver) : driver_(std::move(driver)), fault_record_(driver_->allocate(sizeof(Fault))) {
  const Fault none{};
  driver_->upload(fault_record_, &none, sizeof(none));
}

std::unique_lock<std::mutex> Gpu::lock() {
  std::unique_lock held(mutex_);
  driver_->attach();
  return held;
}

Program Gpu::program(const std::string& text) {
  Program& program = programs_[text];
  if (program) return program;
  if (const char* folder = std::getenv("CAMEO_GPU_KERNELS")) {
    std::ofstream(fmt::format("{}/{:016x}.c", folder, std::hash<std::string>()(text))) << text;
  }
  return program = driver_->compile(text);
}

void Gpu::launch(Program program, int64_t threads, std::span<void* const> pointers, const Args& args) {
  if (threads > 0) driver_->launch(program, (threads + kGroupSize - 1) / kGroupSize, pointers, args.words());
}

void Gpu::run(const cameo_job& job) {
  const auto for_each_call = [&](auto visit) {
    for (current_call_ = 0; current_call_ < job.call_count; ++current_call_) {
      const cameo_call& call = job.calls[current_call_];
      visit(*static_cast<const Kernel*>(call.kernel), call);
    }
    current_call_ = 0;
  };
  std::string key;
  bool may_fault = false;
  for_each_call([&](const Kernel& kernel, const cameo_call& call) {
    check_indices(call);
    append_call(key, call);
    may_fault |= kernel.checks_elements();
  });

  std::exception_ptr error;
  try {
    driver_->submit(key, [&] {
      for_each_call([&](const Kernel& kernel, const cameo_call& call) { kernel.enqueue(*this, call); });
    });
  } catch (...) {
    error = std::current_exception();
  }
  // The wait comes even after an error, so that nothing of this job is left for the next to find.
  driver_->wait();
  if (may_fault) raise_fault();
  if (error) std::rethrow_exception(error);
}

void Gpu::raise_fault() {
  Fault fault{};
  driver_->download(&fault, fault_record_, sizeof(fault));
  if (!fault.is_claimed) return;
  const Fault none{};
  driver_->upload(fault_record_, &none, sizeof(none));
  current_call_ = fault.call;
  if (fault.length < 0) fail(CAMEO_INVALID, "integer division by zero");
  fail(CAMEO_INVALID, "index {} is out of range: it must lie in [{}, {}]", fault.index, -fault.length,
       fault.length - 1);
}

}  // namespace cameo::gpu
