#pragma once

#include <bit>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "driver.h"

namespace cameo::gpu {

// Narrows a number to 32 bits, or throws if it is too large. Kernels count in 32 bits, because GPUs divide those
// several times as fast.
int32_t as_index(int64_t number);

// Builds a kernel's argument struct `a`, field by field.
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

// A Kernel is one compiled node.
class Kernel {
 public:
  virtual ~Kernel() = default;

  virtual void enqueue(Gpu& gpu, const cameo_call& call) const = 0;

  // Returns whether it may report bad data, such as an index out of range or a division by zero.
  virtual bool checks_elements() const { return false; }

  uint64_t id = 0;  // Unlike the kernel's address, this is never used again.
};

// Holds one open device and its programs. Whoever uses it must hold its lock.
class Gpu {
 public:
  explicit Gpu(std::unique_ptr<Driver> driver);

  std::unique_lock<std::mutex> lock();
  Driver& driver() { return *driver_; }
  uint64_t new_kernel_id() { return ++kernels_made_; }

  // Returns the program for this text, which is compiled only the first time.
  Program program(const std::string& text);

  // Launches the program with at least this many threads.
  void launch(Program program, int64_t threads, std::span<void* const> pointers, const Args& args);
  void launch(Program program, int64_t threads, std::initializer_list<void*> pointers, const Args& args) {
    launch(program, threads, std::span(pointers.begin(), pointers.end()), args);
  }

  // A kernel that checks elements writes its fault to this record, under this call number.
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
