#pragma once

#include "engine/compiler/interface/target.h"
#include "engine/compiler/plan/arena.h"

namespace cameo {

// The memory behind one or more values.
struct Buffer {
  enum class Home {
    kArena,
    kTensor,  // a tensor of its own: it leaves the plan, holds objects, or outlives its segment
    kInput,
    kConstant,
  };

  Home home = Home::kArena;
  DType dtype = DType::kUint8;
  Shape shape;
  Tensor constant;  // for kConstant, unless only packed forms of it are read
  int first_step = -1;
  int last_step = -1;
  const Device* device = nullptr;  // else it is in host memory
};

// A value, as a view of a buffer.
struct Place {
  int buffer = -1;
  DType dtype = DType::kUndefined;
  Shape shape;
  Layout layout;
  bool ranked = true;  // else it is a whole tensor of any type
};

struct Step {
  Op op;
  std::string origin;
  std::vector<Place> inputs;
  std::vector<Place> outputs;
  int segment = 0;
  bool binds_symbols = false;  // and so ends its segment

  // Neither, where the runtime runs the op itself on whole tensors.
  const Executor* executor = nullptr;
  std::unique_ptr<Kernel> kernel;
  int scratch = -1;

  int device_segment_end =
      0;                 // On a device, this step goes together with those that follow, up to the one of this number.
  std::string declined;  // why it is not on a device that was asked for
};

// An input that the graph extends along one axis into an output, as with a key-value cache. Both may have spare room on
// that axis, and so share their memory from one request to the next.
struct Cache {
  int input = 0;
  int output = 0;
  int axis = 0;
  Dim input_capacity;
  Dim output_capacity;
};

// What to run, in which order, and where every value lies, all in terms of symbols that a request binds.
struct Plan {
  Types inputs;
  std::vector<Place> outputs;
  std::vector<Step> steps;
  std::vector<Buffer> buffers;  // those of the inputs first
  std::vector<Cache> caches;
  Symbols symbols;

  // One for each segment. Segment N starts once the symbols of stage N are bound, and reuses the arena.
  std::vector<ArenaPlan> arenas;
  std::vector<std::pair<const Device*, std::vector<ArenaPlan>>> device_arenas;
};

// The graph must have no composite that all executors decline.
Plan make_plan(Graph& graph, const Target& target);

}  // namespace cameo
