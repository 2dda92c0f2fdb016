#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace cameo {

// For people to read: the wording of these strings, and the steps themselves, change between releases.
struct StepReport {
  std::string node;  // the node of the user's model that it came from
  std::string op;    // cameo's op, such as "MatMul"
  std::string executor;
  std::string kernel;
  std::string output;  // type and shape
  int64_t flops = 0;
  int64_t bytes = 0;  // read and written
  double ms = 0;      // only in a profile

  std::string declined;  // why it is not on a device that was asked for
};

// A device's share of a plan.
struct DeviceReport {
  std::string name;
  std::string description;
  int64_t arena_bytes = 0;
};

// A stretch of the arena, and the steps during which it is in use.
struct BufferReport {
  int first_step = 0;
  int last_step = 0;
  int64_t offset = 0;
  int64_t bytes = 0;
};

struct PlanReport {
  std::vector<StepReport> steps;
  int64_t arena_bytes = 0;
  int64_t lower_bound_bytes = 0;         // the most bytes live at one step
  std::vector<std::string> near_misses;  // fusions that nearly matched, each with its reason
  std::vector<DeviceReport> devices;
  std::vector<BufferReport> buffers;
};

// What the machine can do at best, for judging a profile.
struct MachineLimits {
  std::string simd;  // the instruction set in use
  double flops_per_second = 0;
  double bytes_per_second = 0;
};

// Measures one thread. Takes a few tenths of a second.
MachineLimits measure_machine();

}  // namespace cameo
