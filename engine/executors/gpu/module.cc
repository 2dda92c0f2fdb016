// This file presents the GPU executor as a plug-in. Like any other, it knows cameo only through plugin.h.

#include <map>

#include "kernels/kernels.h"

namespace cameo::gpu {
namespace {

// Turns an exception into a status and a message, because none may pass through the C interface.
template <typename Action>
cameo_status guarded(cameo_message* message, Action action) {
  try {
    action();
    return CAMEO_OK;
  } catch (const std::exception&) {
    return report_exception(*message);
  }
}

template <typename Action>
cameo_status with_gpu(void* device, cameo_message* message, Action action) {
  return guarded(message, [&] {
    Gpu& gpu = *static_cast<Gpu*>(device);
    gpu.driver().attach();
    action(gpu);
  });
}

Bid bid_for(const cameo_node& node) {
  static const std::map<std::string_view, Bid (*)(const Node&)> kOps = {{"Elementwise", elementwise},
                                                                        {"Locate", locate},
                                                                        {"Iota", iota},
                                                                        {"Copy", copy},
                                                                        {"Concat", concat},
                                                                        {"Gather", gather},
                                                                        {"Reduce", reduce},
                                                                        {"TopK", top_k},
                                                                        {"Softmax", softmax},
                                                                        {"Norm", norm},
                                                                        {"Pool", pool},
                                                                        {"Conv", conv},
                                                                        {"MatMul", matmul},
                                                                        {"Linear", linear},
                                                                        {"BlockMatMul", block_matmul},
                                                                        {"Attention", attention},
                                                                        {"CachedAttention", attention}};
  const auto op = kOps.find(node.op);
  if (op == kOps.end() || node.domain != std::string_view("cameo"))
    fail(CAMEO_DECLINED, "it has no kernel for {}", node.op);
  return op->second(Node(node));
}

cameo_status open(int32_t number, cameo_device* device, cameo_message* message) {
  return guarded(message, [&] {
    auto gpu = std::make_unique<Gpu>(open_driver(number));
    *device = gpu->driver().describe();
    device->handle = gpu.release();
    device->count_launches = [](void* handle) { return static_cast<const Gpu*>(handle)->launches(); };
  });
}

cameo_status bid(void*, const cameo_node* node, cameo_bid* bid, cameo_message* message) {
  // A GPU has about ten times a server's memory bandwidth, and a greater lead in arithmetic. OpenCL on a CPU has
  // neither, but whoever asks for that is testing, and wants the plan that a GPU would get.
  constexpr double kCost = 0.1;
  return guarded(message, [&] {
    const Bid made = bid_for(*node);
    *bid = {.cost = kCost, .takes_strides = made.takes_strides, .weights = made.weights};
  });
}

cameo_status compile(void* device, const cameo_node* node, void** kernel, cameo_message* message) {
  return with_gpu(device, message, [&](Gpu& gpu) {
    std::unique_ptr<Kernel> made = bid_for(*node).compile(gpu);
    made->id = gpu.new_kernel_id();
    *kernel = made.release();
  });
}

void destroy(void*, void* kernel) { delete static_cast<Kernel*>(kernel); }

void run(void* device, cameo_job* jobs, size_t job_count) { static_cast<Gpu*>(device)->run({jobs, job_count}); }

cameo_status allocate(void* device, size_t bytes, void** address, cameo_message* message) {
  return with_gpu(device, message, [&](Gpu& gpu) { *address = gpu.driver().allocate(bytes); });
}

// A device that fails here has been lost, which its next job will report.
void release(void* device, void* address) {
  cameo_message unread;
  with_gpu(device, &unread, [&](Gpu& gpu) { gpu.driver().release(address); });
}

cameo_status upload(void* device, void* to, const void* from, size_t bytes, cameo_message* message) {
  return with_gpu(device, message, [&](Gpu& gpu) { gpu.driver().upload(to, from, bytes); });
}

cameo_status download(void* device, void* to, const void* from, size_t bytes, cameo_message* message) {
  return with_gpu(device, message, [&](Gpu& gpu) { gpu.driver().download(to, from, bytes); });
}

constexpr cameo_executor kExecutor{kDriverName, open, bid, compile, destroy, run, allocate, release, upload, download};
constexpr cameo_plugin kPlugin{CAMEO_PLUGIN_VERSION, &kExecutor, 1};

}  // namespace
}  // namespace cameo::gpu

const cameo_plugin* cameo_plugin_entry() { return &cameo::gpu::kPlugin; }
