#pragma once

#include "engine/compiler/plan/plan.h"

namespace cameo {

// A plan, flattened so that binding a request takes a few linear passes and no allocation.
struct Schedule {
  explicit Schedule(const Plan& plan);

  // `at` is where its shape, strides and offset follow one another among a frame's numbers.
  struct Operand {
    int buffer;
    int at;
    int element_size;
  };

  struct StepInfo {
    int first_operand;
    std::vector<int> allocated;  // buffers that become tensors before the step
    std::vector<int> released;
  };

  // What becomes known when a segment starts.
  struct Stage {
    std::vector<const Symbols::Definition*> definitions;
    std::vector<const Condition*> conditions;
    std::vector<std::pair<Dim, std::vector<int>>> numbers;  // each distinct size, and where it goes
  };

  const Plan& plan;
  std::vector<Operand> operands;  // each step's inputs, then its outputs
  std::vector<StepInfo> steps;
  std::vector<Stage> stages;
  std::vector<int64_t> constant_numbers;
};

// All that one request changes while it runs through a plan. Frames are reused, with their arenas.
class Frame {
 public:
  explicit Frame(const Schedule& schedule);

  // Binds the symbols of the inputs, which must outlive the run; null stands for one that was left out. Returns false
  // if they do not fit this plan or break one of its guards, and throws if they break a requirement.
  bool bind(std::span<const Tensor* const> inputs);

  // Gives this tensor to a buffer that is an input or a tensor.
  void adopt(int buffer, Tensor tensor);

  // Checks the segment's requirements, and gives its values their sizes and places.
  void start_segment(int segment);

  // For a step with a kernel. Null if its outputs are all empty.
  const Call* prepare_call(int index);

  // For a step without one.
  Tensors arguments(int step) const;
  void set_results(int index, Tensors results);

  void finish_step(int step);
  Tensor tensor_at(const Place& place) const;
  const Tensor& tensor_of(int buffer) const { return *sources_[buffer]; }

  // Lets go of the request's tensors.
  void clear();

  std::span<int64_t> symbols() { return symbols_; }
  Ints symbols() const { return symbols_; }

 private:
  // It is kept from one request to the next.
  struct Arena {
    std::shared_ptr<std::byte> memory;
    int64_t capacity = 0;
    int64_t wanted = 0;
  };

  bool check_stage(int stage);
  void bind_arena(Arena& arena, const Device* device, const ArenaPlan& plan, int segment);
  void expose_only(const Step& step);

  const Schedule& schedule_;
  const Plan& plan_;
  std::vector<int64_t> symbols_;
  std::vector<int64_t> numbers_;
  std::vector<View> views_;  // by operand
  Call call_;

  // By buffer.
  std::vector<std::byte*> data_;
  std::vector<const Tensor*> sources_;
  Tensors tensors_;
  std::vector<int64_t> offsets_;
  std::vector<int64_t> ends_;

  Arena arena_;
  std::vector<Arena> device_arenas_;
};

}  // namespace cameo
