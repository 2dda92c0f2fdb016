#pragma once

#include <bit>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "driver.h"

namespace cameo::gpu {

// Kernels count in 32 bits, which GPUs divide several times as fast. Throws for a number that is too large for that.
int32_t as_index(int64_t number);

// The struct `a` of a kernel, field by field.
class Args {
 public:
  template <typename... Fields>
  explicit Args(const Fields&... fields) {
    (add(fields), ...);
  }

  template <typename Field>
  void add(const Field& field) {
    if constexpr (std::is_floating_point_v<Field>) {
      words_.push_back(std::bit_cast<int32_t>(static_cast<float>(field)));
    } else if constexpr (std::is_integral_v<Field>) {
      words_.push_back(as_index(field));
    } else {
      for (const auto& item : field) add(item);
    }
  }

  std::span<const int32_t> words() const { return words_; }

 private:
  std::vector<int32_t> words_;
};

class Gpu;

// One node, compiled.
class Kernel {
 public:
  virtual ~Kernel() = default;

  virtual void enqueue(Gpu& gpu, const cameo_call& call) const = 0;

  // Whether it may find its operands' elements at fault.
  virtual bool checks_elements() const { return false; }

  uint64_t id = 0;  // unlike its address, never used again
};

// One open device, with its programs. Whoever uses it holds its lock.
class Gpu {
 public:
  explicit Gpu(std::unique_ptr<Driver> driver);

  std::unique_lock<std::mutex> lock();
  Driver& driver() { return *driver_; }
  uint64_t new_kernel_id() { return ++kernels_made_; }

  // Compiled once for each text.
  Program program(const std::string& text);

  // With at least this many threads.
  void launch(Program program, int64_t threads, std::span<void* const> pointers, const Args& args);
  void launch(Program program, int64_t threads, std::initializer_list<void*> pointers, const Args& args) {
    launch(program, threads, std::span(pointers.begin(), pointers.end()), args);
  }

  // For a kernel that checks elements: where it reports, and the number that it reports under.
  void* fault_record() const { return fault_record_; }
  int64_t current_call() const { return current_call_; }

  // Returns when the job is done. If it throws, current_call() is the one that failed.
  void run(const cameo_job& job);

 private:
  void raise_fault();

  std::mutex mutex_;
  std::unique_ptr<Driver> driver_;
  std::unordered_map<std::string, Program> programs_;
  void* fault_record_;
  int64_t current_call_ = 0;
  uint64_t kernels_made_ = 0;
};

}  // namespace cameo::gpu
