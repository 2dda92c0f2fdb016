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

// Every function of the GPU executor throws this type.
struct Failure : std::runtime_error {
  Failure(cameo_status status, const std::string& message) : std::runtime_error(message), status(status) {}
  cameo_status status;
};

template <typename... Args>
[[noreturn]] void fail(cameo_status status, fmt::format_string<Args...> format, Args&&... args) {
  throw Failure(status, fmt::vformat(format, fmt::make_format_args(args...)));
}

// A group of threads, which share memory and barriers, has this size. Every GPU of the last decade allows it.
inline constexpr int kGroupSize = 256;

// A Program is a compiled kernel. It lasts as long as its driver.
using Program = void*;

// Refers to a matrix of floats that is row-major, or column-major if it is transposed.
struct Matrix {
  void* data;
  int64_t pitch;  // This is the stride between those rows or columns.
  int64_t batch_stride;
  bool transposed;
};

// Describes c [rows, columns] = a [rows, depth] x b [depth, columns], done `batch` times. No size is 0, and c is not
// transposed.
struct Product {
  int64_t batch, rows, columns, depth;
  Matrix a, b, c;
  cameo_precision precision;
};

// Describes a convolution of dense floats with their channels last: x is [batch, size..., channels], and w is [filters,
// kernel..., channels / groups].
struct Convolution {
  using Pair = std::array<int, 2>;
  struct Geometry {
    int batch, channels, filters, groups;
    Pair size, kernel, strides, dilations, pads, positions;  // Both sides of an axis have the same pad.
    cameo_precision precision;

    auto operator<=>(const Geometry&) const = default;
  };

  Geometry geometry;
  void *x, *w, *y;
};

// A Driver hides all that differs between CUDA and OpenCL. One thread uses it at a time, and work runs in the order in
// which it is given.
class Driver {
 public:
  virtual ~Driver() = default;

  virtual cameo_device describe() const = 0;

  // Each thread calls this before it uses the driver.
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

  // Returns false if the driver has no library that can do this convolution.
  virtual bool convolve(const Convolution&) { return false; }

  // Calls `work`, or replays what it did for an equal key. `work` may only launch, multiply and convolve.
  virtual void submit(const std::string& /*key*/, const std::function<void()>& work) { work(); }

  virtual void wait() = 0;
};

// Each module has one driver, which defines these.
extern const char kDriverName[];
std::unique_ptr<Driver> open_driver(int number);

}  // namespace cameo::gpu
