#include "engine/compiler/plan/plan.h"

#include <algorithm>

#include "engine/compiler/plan/steps.h"
#include "engine/graph/work.h"

namespace cameo {
namespace {

// Calls `visit` with a reference to the buffer number of everything that the step touches.
template <typename Visit>
void for_each_buffer(Step& step, Visit visit) {
  checkpoint(100 + 10 * std::ssize(step.inputs));
  for (Place& place : step.inputs) visit(place.buffer);
  for (Place& place : step.outputs) visit(place.buffer);
  if (step.scratch >= 0) visit(step.scratch);
}

// Sets the device of each buffer, and joins consecutive steps on one device into a device segment.
void settle_on_devices(Plan& plan) {
  for (int i = static_cast<int>(plan.steps.size()) - 1; i >= 0; --i) {
    Step& step = plan.steps[i];
    const auto* executor = dynamic_cast<const DeviceExecutor*>(step.executor);
    if (!executor || step.op.as<Download>()) continue;
    for (const Place& output : step.outputs) plan.buffers[output.buffer].device = &executor->device();
    if (step.op.as<Upload>()) continue;
    if (step.scratch >= 0) plan.buffers[step.scratch].device = &executor->device();
    const Step* next = i + 1 < plan.steps.size() ? &plan.steps[i + 1] : nullptr;
    step.device_segment_end =
        next && next->device_segment_end > 0 && next->executor == executor ? next->device_segment_end : i + 1;
  }
}

void find_lifetimes(Plan& plan) {
  const int end = static_cast<int>(plan.steps.size());
  for (int i = 0; i < end; ++i) {
    for_each_buffer(plan.steps[i], [&](int number) {
      Buffer& buffer = plan.buffers[number];
      if (buffer.first_step < 0) buffer.first_step = i;
      buffer.last_step = i;
      if (buffer.home == Buffer::Home::kArena && plan.steps[buffer.first_step].segment != plan.steps[i].segment) {
        buffer.home = Buffer::Home::kTensor;
      }
    });
  }
  for (const Place& output : plan.outputs) plan.buffers[output.buffer].last_step = end;
}

// Returns an input that step `index` may overwrite with its result, or null. No later step may need that input, and
// this step must read it only element by element.
const Place* expendable_input(const Plan& plan, int index) {
  const Step& step = plan.steps[index];
  if (!step.op.has(kInPlace) || !step.kernel) return nullptr;
  // The plug-in interface promises that only elementwise ops, Softmax and Norm work in place.
  if (step.device_segment_end > 0 && !step.op.is(OpClass::kElementwise) && !step.op.is(OpClass::kReduce))
    return nullptr;
  const Place& output = step.outputs[0];
  const auto matches = [&](const Place& place) {
    return plan.buffers[place.buffer].home == Buffer::Home::kArena && place.dtype == output.dtype &&
           place.shape == output.shape && is_whole(place, plan);
  };
  if (!matches(output)) return nullptr;
  for (const Place& input : step.inputs) {
    const auto agrees = [&](const Place& other) { return other.buffer != input.buffer || matches(other); };
    if (plan.buffers[input.buffer].last_step == index && std::all_of(step.inputs.begin(), step.inputs.end(), agrees)) {
      return &input;
    }
  }
  return nullptr;
}

void work_in_place(Plan& plan) {
  std::vector<int> merged_into(plan.buffers.size(), -1);
  for (int i = 0; i < plan.steps.size(); ++i) {
    Step& step = plan.steps[i];
    for_each_buffer(step, [&](int& number) { number = merged_into[number] >= 0 ? merged_into[number] : number; });
    const Place* input = expendable_input(plan, i);
    if (!input || plan.buffers[step.outputs[0].buffer].first_step != i) continue;
    int& output = step.outputs[0].buffer;
    plan.buffers[input->buffer].last_step = plan.buffers[output].last_step;
    plan.buffers[output].first_step = -1;
    output = merged_into[output] = input->buffer;
  }
}

std::vector<ArenaPlan> plan_arenas(const Plan& plan, const Device* device) {
  std::vector<std::vector<ArenaPlan::LiveRange>> ranges(plan.symbols.stage() + 1);
  for (int i = 0; i < plan.buffers.size(); ++i) {
    checkpoint(200);
    const Buffer& buffer = plan.buffers[i];
    if (buffer.home != Buffer::Home::kArena || buffer.first_step < 0 || buffer.device != device) continue;
    const Dim bytes = product(buffer.shape) * static_cast<int64_t>(size_of(buffer.dtype));
    ranges[plan.steps[buffer.first_step].segment].push_back({i, bytes, buffer.first_step, buffer.last_step});
  }
  const std::vector<int64_t> typical = typical_values(plan.symbols);
  std::vector<ArenaPlan> arenas;
  arenas.reserve(ranges.size());
  for (auto& segment : ranges) arenas.emplace_back(std::move(segment), typical);
  return arenas;
}

}  // namespace

Plan make_plan(Graph& graph, const Target& target) {
  Plan plan = lay_out_steps(graph, target);
  settle_on_devices(plan);
  find_lifetimes(plan);
  work_in_place(plan);
  plan.arenas = plan_arenas(plan, nullptr);
  for (const auto& executor : target.devices) {
    plan.device_arenas.emplace_back(&executor->device(), plan_arenas(plan, &executor->device()));
  }
  return plan;
}

}  // namespace cameo
