#pragma once

#include "engine/compiler/interface/target.h"
#include "engine/compiler/plan/arena.h"

namespace cameo {

// A Buffer is the memory behind one or more values.
struct Buffer {
  enum class Home {
    kArena,
    // The buffer is a tensor of its own, because it leaves the plan, holds objects or outlives its segment.
    kTensor,
    kInput,
    kConstant,
  };

  Home home = Home::kArena;
  DType dtype = DType::kUint8;
  Shape shape;
  Tensor constant;  // This is set for kConstant, unless kernels read only its packed forms.
  int first_step = -1;
  int last_step = -1;
  const Device* device = nullptr;  // Null means host memory.
};

// A Place says where a value lies, as a view of a buffer.
struct Place {
  int buffer = -1;
  DType dtype = DType::kUndefined;
  Shape shape;
  Layout layout;
  bool ranked = true;  // If this is false, the value is a whole tensor of any type.
};

struct Step {
  Op op;
  std::string origin;
  std::vector<Place> inputs;
  std::vector<Place> outputs;
  int segment = 0;
  bool binds_symbols = false;  // A step that binds symbols ends its segment.

  // Both of these are null if the runtime runs the op itself, on whole tensors.
  const Executor* executor = nullptr;
  std::unique_ptr<Kernel> kernel;
  int scratch = -1;

  // For a step on a device, this is the index one past the last step of its device segment. Otherwise it is 0.
  int device_segment_end = 0;
  std::string declined;  // Says why the step is not on a device that was asked for.
};

// A KvCache is an input that the graph extends along one axis into an output, such as a KV cache. Both may have spare
// capacity on that axis, so that they can share their memory from one request to the next.
struct KvCache {
  int input = 0;
  int output = 0;
  int axis = 0;
  Dim input_capacity;
  Dim output_capacity;
};

// A Plan says what to run, in which order, and where every value lies, all in terms of symbols that a request binds.
struct Plan {
  Types inputs;
  std::vector<Place> outputs;
  std::vector<Step> steps;
  std::vector<Buffer> buffers;  // The buffers of the inputs come first.
  std::vector<KvCache> caches;
  Symbols symbols;

  // Each segment has an arena plan. Segment N starts once the symbols of stage N are bound, and reuses the arena.
  std::vector<ArenaPlan> arenas;
  std::vector<std::pair<const Device*, std::vector<ArenaPlan>>> device_arenas;
};

// The graph must have no composite that all executors decline.
Plan make_plan(Graph& graph, const Target& target);

}  // namespace cameo
