#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace cameo {

// These reports are for people to read. Their wording, and the steps themselves, change between releases.
struct StepReport {
  std::string node;  // This names the node of the user's model that the step came from.
  std::string op;    // This names cameo's op, such as "MatMul".
  std::string executor;
  std::string kernel;
  std::string output;  // This gives the type and shape of the first output.
  int64_t flops = 0;
  int64_t bytes = 0;  // This counts the bytes that are read and those that are written.
  double ms = 0;      // Only a profile sets this.

  std::string declined;  // This says why the step does not run on a device that was asked for.
};

// Describes the memory that a plan needs on one device.
struct DeviceReport {
  std::string name;
  std::string description;
  int64_t arena_bytes = 0;
};

// Describes a range of the arena, and the steps during which it is in use.
struct BufferReport {
  int first_step = 0;
  int last_step = 0;
  int64_t offset = 0;
  int64_t bytes = 0;
};

struct PlanReport {
  std::vector<StepReport> steps;
  int64_t arena_bytes = 0;
  int64_t lower_bound_bytes = 0;         // This is the most bytes that are live at one step.
  std::vector<std::string> near_misses;  // These are the fusions that nearly matched, each with its reason.
  std::vector<DeviceReport> devices;
  std::vector<BufferReport> buffers;
};

// Describes the best that the machine can do, so that a profile can be judged against it.
struct MachineLimits {
  std::string simd;  // This names the instruction set in use.
  double flops_per_second = 0;
  double bytes_per_second = 0;
};

// Measures the limits of one thread, which takes a few tenths of a second.
MachineLimits measure_machine();

}  // namespace cameo
