#include "engine/executors/plugins/plugin_executor.h"

#include <algorithm>
#include <list>

#include "engine/executors/plugins/custom_op.h"
#include "engine/executors/plugins/held_constant.h"
#include "ops/composites/layers.h"
#include "ops/fail.h"
#include "ops/primitives/cache.h"
#include "ops/primitives/movement.h"
#include "ops/primitives/views.h"

namespace cameo {
namespace {

// If `weights` is given, a layer's weights are shown with its type, and without their elements.
void add_operands(const Node& node, PluginNode& shown, const Tensor* weights = nullptr) {
  for (int i = 0; i < node.inputs.size(); ++i) {
    const Type& type = node.inputs[i]->type;
    if (weights && i == kLayerWeights) {
      shown.add_input(Type::of(*weights), {});
    } else if (is_filter(node, i)) {
      const Transpose reorder{filter_order(type.rank())};
      const Tensor elements = shown_elements(*node.inputs[i]);
      shown.add_input({type.dtype, permuted(type.shape, reorder.order)},
                      elements ? run_op(reorder, {elements})[0] : elements);
    } else {
      shown.add_input(type, shown_elements(*node.inputs[i]));
    }
  }
  for (const Value* output : node.outputs) shown.add_output(output->type);
}

// Devices are offered only the types that plugin.h names.
bool is_offered(const Value* value) {
  const DType dtype = value->type.dtype;
  return value->type.ranked && dtype > DType::kUndefined && dtype <= DType::kBfloat16 && is_plain(dtype);
}

class TransferKernel final : public Kernel {
 public:
  TransferKernel(const Device& device, bool uploads) : device_(device), uploads_(uploads) {}

  std::string name() const override { return uploads_ ? "upload" : "download"; }

 private:
  // A driver copies through a buffer of its own, and one thread fills that several times slower than the bus empties
  // it.
  void run_one(const Call& call, Team& team) const override {
    constexpr int64_t kChunkBytes = int64_t{2} << 20;
    const View &from = call.in[0], &to = call.out[0];
    const auto bytes = static_cast<int64_t>(to.size() * size_of(to.dtype));
    team.parallel_for((bytes + kChunkBytes - 1) / kChunkBytes, [&](int64_t chunk, int) {
      const int64_t at = chunk * kChunkBytes, size = std::min(kChunkBytes, bytes - at);
      uploads_ ? device_.upload(to.data + at, from.data + at, size)
               : device_.download(to.data + at, from.data + at, size);
    });
  }

  const Device& device_;
  bool uploads_;
};

// Holds the arrays that the calls of one run point into.
struct CallStorage {
  std::vector<cameo_tensor> tensors;
  std::vector<int64_t> sizes;
};

class SegmentKernel : public Kernel {
  void run_one(const Call&, Team&) const final { fail(ErrorCode::kInternal, "a device's steps run only as a segment"); }
};

class PluginKernel final : public SegmentKernel {
 public:
  PluginKernel(const Device& device, const Node& node, cameo_precision precision, bool is_from_float16)
      : op_(*public_op(node)) {
    PluginNode shown(op_, precision, is_from_float16);
    add_operands(node, shown);
    cameo_bid bid{};
    if (std::string why_not; !device.bid(shown, bid, why_not)) {
      fail(ErrorCode::kInternal, "device '{}' declines what it took before: {}", device.name(), why_not);
    }
    strides_ = bid.takes_strides || node.op.as<Copy>() || node.op.as<Concat>() ? Strides::kAny : Strides::kDense;
    scratch_bytes_ = shown.size_named(bid.scratch_bytes);

    const bool is_layer = op_.domain == "cameo" && (op_.name == "Linear" || op_.name == "Conv");
    const bool wants_rows = is_layer && bid.weights != CAMEO_WEIGHTS_AS_SHOWN;
    constants_.resize(node.inputs.size());
    for (int i = 0; i < node.inputs.size(); ++i) {
      if (!node.inputs[i]->constant) continue;
      Held& held = constants_[i];
      held.tensor = hold_on(device, *node.inputs[i]->constant,
                            form_of(node, i, wants_rows ? bid.weights : CAMEO_WEIGHTS_AS_SHOWN, precision));
      held.view = view_of(*held.tensor, held.strides);
    }

    for (PublicOp::Attribute& setting : op_.settings) {
      if (wants_rows && setting.name == "transposed") setting.ints[0] = 1;
    }
    PluginNode as_held(op_, precision, is_from_float16);
    add_operands(node, as_held, wants_rows ? constants_[kLayerWeights].tensor.get() : nullptr);
    handle_ = device.compile(wants_rows ? as_held : shown);
  }

  std::string name() const override { return op_.name; }
  Strides input_strides(int input) const override { return constants_[input].tensor ? Strides::kPacked : strides_; }
  Strides output_strides() const override { return strides_; }
  Dim scratch_bytes(int) const override { return scratch_bytes_; }

  size_t tensor_count(const Call& call) const { return call.in.size() + op_.gaps.size() + call.out.size(); }
  size_t size_count() const { return op_.sizes.size(); }

  // Returns the call as the plug-in sees it. `storage` must have capacity reserved for the two counts above.
  cameo_call show(const Call& call, CallStorage& storage) const {
    const size_t first = storage.tensors.size(), first_size = storage.sizes.size();
    for (size_t i = 0; i < call.in.size(); ++i) {
      while (op_.leaves_out(storage.tensors.size() - first)) storage.tensors.emplace_back();
      storage.tensors.push_back(cameo::show(constants_[i].tensor ? constants_[i].view : call.in[i]));
    }
    const size_t inputs = storage.tensors.size() - first;
    for (const View& output : call.out) storage.tensors.push_back(cameo::show(output));
    for (const Dim& size : op_.sizes) storage.sizes.push_back(size.evaluate(call.symbols));
    const cameo_tensor* tensors = storage.tensors.data() + first;
    return {handle_.get(), tensors,     inputs, tensors + inputs, call.out.size(), storage.sizes.data() + first_size,
            size_count(),  call.scratch};
  }

 private:
  struct Held {
    std::shared_ptr<const Tensor> tensor;
    PerAxis strides;
    View view;
  };

  PublicOp op_;
  Strides strides_;
  Dim scratch_bytes_;
  std::shared_ptr<void> handle_;
  std::vector<Held> constants_;  // There is one for each input.
};

// A device runs an ExtendCache as one Concat for each row of the batch. This is the node of those Concats.
class RowConcat {
 public:
  explicit RowConcat(DType dtype) {
    Symbols symbols;
    const Dim heads = symbols.input(), width = symbols.input();
    for (Value& value : values_) {
      value.type = {dtype, {1, heads, symbols.input(), width}};
      (&value == &values_.back() ? node.outputs : node.inputs).push_back(&value);
    }
  }

  // The plan does not know this node's sizes, and so cannot give it scratch memory.
  static constexpr char kOrigin[] = "a row of a KV cache";
  Node node{.op = Concat{ExtendCache::Row::kAxis}, .origin = kOrigin};

 private:
  std::array<Value, ExtendCache::Row::kParts + 1> values_;
};

class ExtendCacheKernel final : public SegmentKernel {
 public:
  ExtendCacheKernel(const Device& device, DType dtype)
      : concat(device, RowConcat(dtype).node, CAMEO_PRECISION_F32, false),
        zero(device.upload(Tensor::zeros(dtype, {}))) {}

  std::string name() const override { return "Concat"; }
  Strides input_strides(int) const override { return Strides::kAny; }
  Strides output_strides() const override { return Strides::kAny; }

  const PluginKernel concat;
  const Tensor zero;
};

// Lists the calls that a device gets for one segment.
struct DeviceCalls {
  struct Entry {
    const PluginKernel* kernel;
    Call call;
    size_t origin;  // This is the position of its step in the segment.
  };

  // If a step is invalid, this sets the segment's error and lists nothing.
  void add_all(DeviceExecutor::Segment& segment) {
    entries.reserve(segment.calls.size());
    for (size_t origin = 0; origin < segment.calls.size(); ++origin) {
      try {
        add(*segment.calls[origin].first, segment.calls[origin].second, origin);
      } catch (const Error&) {
        segment.error = std::current_exception();
        segment.failed_call = origin;
        return entries.clear();
      }
    }
  }

  void add(const Kernel& kernel, const Call& call, size_t origin) {
    const auto* cache = dynamic_cast<const ExtendCacheKernel*>(&kernel);
    if (!cache) return entries.push_back({static_cast<const PluginKernel*>(&kernel), call, origin});
    for (int64_t number = 0; const int64_t kept : ExtendCache::kept_entries(call)) {
      const ExtendCache::Row& row = rows.emplace_back(call, number++, kept, const_cast<std::byte*>(cache->zero.data()));
      entries.push_back({&cache->concat, {row.parts, {&row.whole, 1}}, origin});
    }
  }

  std::vector<Entry> entries;
  std::list<ExtendCache::Row> rows;
};

}  // namespace

PluginExecutor::PluginExecutor(const Device& device, cameo_precision precision, bool is_from_float16)
    : device_(device),
      precision_(precision),
      is_from_float16_(is_from_float16),
      for_float16_(is_from_float16 ? nullptr : std::make_shared<const PluginExecutor>(device, precision, true)) {}

DeviceExecutor::Bid PluginExecutor::bid(const Node& node) const {
  for (const Values* values : {&node.inputs, &node.outputs}) {
    const auto odd = std::ranges::find_if_not(*values, is_offered);
    if (odd != values->end()) return {fmt::format("devices are not offered {}", name_of((*odd)->type.dtype))};
  }
  if (node.op.as<ExtendCache>()) {
    if (node.inputs[0]->constant || node.inputs[1]->constant) return {"devices are not offered a constant KV cache"};
    return bid(RowConcat(node.outputs[0]->type.dtype).node);
  }
  if (node.op.form() == Op::Form::kView || node.op.as<Concat>()) {
    Value value{.type = node.outputs[0]->type};
    Bid copying = bid({Copy{}, {&value}, {&value}});
    if (!copying.why_not.empty() || !node.op.as<Concat>()) return copying;
  }
  const std::optional<PublicOp> op = node.binds_symbols ? std::nullopt : public_op(node);
  if (!op) return {fmt::format("devices are not offered this {}", node.op.name())};

  PluginNode shown(*op, precision_, is_from_float16_);
  add_operands(node, shown);
  cameo_bid answer{};
  Bid result;
  if (device_.bid(shown, answer, result.why_not)) result.cost = answer.cost;
  if (answer.scratch_bytes != 0 && node.origin == RowConcat::kOrigin) return {"its Concat needs scratch memory"};
  return result;
}

Kernels PluginExecutor::compile(std::span<const Node* const> nodes) const {
  Kernels kernels;
  for (const Node* node : nodes) {
    if (node->op.as<Upload>() || node->op.as<Download>()) {
      kernels.push_back(std::make_unique<TransferKernel>(device_, node->op.as<Upload>() != nullptr));
      continue;
    }
    try {
      if (node->op.as<ExtendCache>()) {
        kernels.push_back(std::make_unique<ExtendCacheKernel>(device_, node->outputs[0]->type.dtype));
      } else {
        kernels.push_back(std::make_unique<PluginKernel>(device_, *node, precision_, is_from_float16_));
      }
    } catch (const Error& error) {
      throw node->origin.empty() ? error : error.within(node->origin);
    }
  }
  return kernels;
}

void PluginExecutor::run(std::span<Segment> segments) const {
  std::vector<DeviceCalls> lists(segments.size());
  size_t call_count = 0, tensor_count = 0, size_count = 0;
  for (size_t i = 0; i < segments.size(); ++i) {
    lists[i].add_all(segments[i]);
    call_count += lists[i].entries.size();
    for (const auto& [kernel, call, origin] : lists[i].entries) {
      tensor_count += kernel->tensor_count(call);
      size_count += kernel->size_count();
    }
  }
  if (call_count == 0) return;
  CallStorage storage;
  storage.tensors.reserve(tensor_count);
  storage.sizes.reserve(size_count);
  std::vector<cameo_call> calls;
  calls.reserve(call_count);

  std::vector<cameo_job> shown;
  for (const DeviceCalls& list : lists) {
    shown.push_back({calls.data() + calls.size(), list.entries.size()});
    for (const auto& [kernel, call, origin] : list.entries) calls.push_back(kernel->show(call, storage));
  }
  device_.run(shown);
  for (size_t i = 0; i < segments.size(); ++i) {
    const std::vector<DeviceCalls::Entry>& entries = lists[i].entries;
    if (shown[i].status == CAMEO_OK || entries.empty()) continue;
    segments[i].error = std::make_exception_ptr(device_.error(shown[i].status, shown[i].message));
    segments[i].failed_call = entries[std::min(shown[i].failed_call, entries.size() - 1)].origin;
  }
}

}  // namespace cameo
