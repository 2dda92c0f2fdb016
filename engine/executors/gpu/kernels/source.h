#pragma once

#include <string>
#include <string_view>
#include <vector>

// Kernels are written once, in the C that CUDA and OpenCL share. Each driver defines the rest as macros:
//
//   KERNEL, DEVICE            before the kernel, and before a function that it calls
//   GLOBAL, LOCAL             in the type of a pointer to the device's memory, and to the group's
//   SHARED                    before an array in the group's memory
//   POINTER(T, p), OPEN(T, p) a kernel's parameter, and the statement that readies it
//   UNIFORM                   before a parameter that all threads read, and none needs a copy of
//   GROUP_ID, LOCAL_ID        the group, and the thread within it
//   BARRIER                   waits for the group, and for what it has written
//   CLAIM(p)                  true for the one thread that first finds the int at p to be 0
//   INF                       infinity
//
// Sizes and strides are arguments and never part of the text, so a model needs few programs.
namespace cameo::gpu {

struct Pointer {
  std::string type;
  std::string name;
};

// The text of a kernel. `fields` declares the struct `a`, of ints and floats. The body may use THREAD and the helpers
// in source.cc.
std::string kernel_text(const std::vector<Pointer>& pointers, std::string_view fields, std::string_view body);

// Returns how many neighbouring threads should share a row of this length, for a body that calls across().
int lanes_for(int64_t length, bool is_contiguous);

}  // namespace cameo::gpu
