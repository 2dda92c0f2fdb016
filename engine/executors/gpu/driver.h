#pragma once

#include <fmt/core.h>

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>

#include "cameo/plugin.h"

namespace cameo::gpu {

// What every function of the GPU executor throws.
struct Failure : std::runtime_error {
  Failure(cameo_status status, const std::string& message) : std::runtime_error(message), status(status) {}
  cameo_status status;
};

template <typename... Args>
[[noreturn]] void fail(cameo_status status, fmt::format_string<Args...> format, Args&&... args) {
  throw Failure(status, fmt::vformat(format, fmt::make_format_args(args...)));
}

// Threads that share memory and barriers. Every GPU of the last decade allows this many.
inline constexpr int kGroupSize = 256;

// A compiled kernel. It lasts as long as its driver.
using Program = void*;

// Floats, row by row, or column by column if transposed.
struct Matrix {
  void* data;
  int64_t pitch;  // between those rows or columns
  int64_t batch_stride;
  bool transposed;
};

// c [rows, columns] = a [rows, depth] x b [depth, columns], `batch` times. No size is 0, and c is not transposed.
struct Product {
  int64_t batch, rows, columns, depth;
  Matrix a, b, c;
  cameo_precision precision;
};

// Dense floats with their channels last: x [batch, size..., channels] and w [filters, kernel..., channels / groups].
struct Convolution {
  using Pair = std::array<int, 2>;
  struct Geometry {
    int batch, channels, filters, groups;
    Pair size, kernel, strides, dilations, pads, positions;  // the pads are on both sides
    cameo_precision precision;

    auto operator<=>(const Geometry&) const = default;
  };

  Geometry geometry;
  void *x, *w, *y;
};

// All that differs between CUDA and OpenCL. One thread uses it at a time, and work runs in the order in which it is
// given.
class Driver {
 public:
  virtual ~Driver() = default;

  virtual cameo_device describe() const = 0;

  // Called on each thread before it uses the driver.
  virtual void attach() {}

  virtual void* allocate(size_t bytes) = 0;
  virtual void release(void* address) = 0;
  virtual void upload(void* to, const void* from, size_t bytes) = 0;
  virtual void download(void* to, const void* from, size_t bytes) = 0;

  // The text defines the kernel `run`, with the macros that kernels/source.h lists.
  virtual Program compile(const std::string& text) = 0;
  virtual void launch(Program program, int64_t groups, std::span<void* const> pointers,
                      std::span<const int32_t> args) = 0;

  virtual void multiply(const Product& product) = 0;

  // Returns false if it has no library that does this one.
  virtual bool convolve(const Convolution&) { return false; }

  // Calls `work`, or does again what it did for an equal key. `work` may only launch, multiply and convolve.
  virtual void submit(const std::string& /*key*/, const std::function<void()>& work) { work(); }

  virtual void wait() = 0;
};

// Each module has one driver, which defines these.
extern const char kDriverName[];
std::unique_ptr<Driver> open_driver(int number);

}  // namespace cameo::gpu
