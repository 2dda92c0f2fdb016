#include "engine/executors/plugins/public_op.h"

#include <algorithm>

#include "engine/executors/plugins/custom_op.h"
#include "ops/composites/attention.h"
#include "ops/composites/chain.h"
#include "ops/composites/layers.h"
#include "ops/composites/normalize.h"
#include "ops/composites/quantized.h"
#include "ops/fail.h"
#include "ops/primitives/indexing.h"
#include "ops/primitives/movement.h"
#include "ops/primitives/order.h"
#include "ops/primitives/sizes.h"

namespace cameo {
namespace {

using Setting = PublicOp::Attribute;

Setting int_setting(const char* name, int64_t value) { return {.name = name, .ints = {value}}; }
Setting float_setting(const char* name, double value) { return {.name = name, .floats = {value}}; }
Setting text_setting(const char* name, std::string_view value) { return {.name = name, .texts = {std::string(value)}}; }

// Throws for a mode that was added after the interface was fixed.
template <typename Enum>
Setting mode_setting(const char* name, Enum mode, const std::vector<std::string_view>& words) {
  return text_setting(name, words.at(static_cast<size_t>(mode)));
}

// Each function below also rebuilds its op from the fields that it shows to the plug-in. If the rebuilt op differs, the
// op has gained a field that a plug-in would ignore, so it is not offered.
struct Translation {
  Op rebuilt;
  PublicOp shown;
};

std::string_view activation_word(ActivationFn fn) {
  if (fn > ActivationFn::kHardSwish) throw std::out_of_range("activation");
  return name_of(fn);
}

std::string_view function_word(const Op& op) {
  if (const Unary* unary = op.as<Unary>()) return name_of(unary->fn);
  if (const Binary* binary = op.as<Binary>()) return name_of(binary->fn);
  if (const Activation* activation = op.as<Activation>()) return activation_word(activation->fn);
  if (op.as<Select>()) return "select";
  if (op.as<Cast>()) return "cast";
  throw std::out_of_range("function");
}

Translation show_elementwise(const Node& node) {
  constexpr size_t kOperandsOfALink = 3;
  Setting functions{"functions"}, operands{"operands"}, dtypes{"dtypes"};
  Symbols unused;
  Types types;
  for (const Value* input : node.inputs) types.push_back({input->type.dtype});
  for (const Chain::Link& link : Chain::of(node.op, static_cast<int>(node.inputs.size())).links) {
    functions.texts.emplace_back(function_word(link.op));
    Types arguments;
    for (const int operand : link.operands) arguments.push_back(types[operand]);
    types.push_back(link.op.infer(arguments, unused)[0]);
    dtypes.ints.push_back(static_cast<int64_t>(types.back().dtype));
    operands.ints.insert(operands.ints.end(), link.operands.begin(), link.operands.end());
    operands.ints.resize(functions.texts.size() * kOperandsOfALink, -1);
  }
  return {node.op, {"Elementwise", {functions, operands, dtypes}}};
}

Window show_window(const Window& window, PublicOp& shown) {
  shown.settings.insert(shown.settings.end(),
                        {{"kernel", window.kernel}, {"strides", window.strides}, {"dilations", window.dilations}});
  shown.sizes = window.pads_before;
  shown.sizes.insert(shown.sizes.end(), window.pads_after.begin(), window.pads_after.end());
  return {window.kernel, window.strides, window.dilations, window.pads_before, window.pads_after, window.ceil_mode};
}

Epilogue show_epilogue(const Epilogue& e, PublicOp& shown) {
  shown.settings.insert(shown.settings.end(),
                        {mode_setting("residual", e.residual, {"none", "first", "last"}), float_setting("low", e.low),
                         float_setting("high", e.high),
                         text_setting("activation", e.activation ? activation_word(*e.activation) : "none")});
  return {e.residual, e.low, e.high, e.activation};
}

Conv show_conv(const Conv& conv, PublicOp& shown) {
  shown.settings.push_back(int_setting("groups", conv.groups));
  return {show_window(conv.window, shown), conv.groups};
}

// What is not shown here is offered again as its expansion, which ends in a plain Attention.
std::optional<Translation> show_attention(const Attention& a, const Node& node) {
  const KeyLimits& limits = a.limits;
  const bool has_mask = a.has_mask(node.inputs.size()), skips_unused = a.unused_keys == UnusedKeys::kSkipped;
  if (skips_unused && has_mask) return {};
  PublicOp shown{
      "Attention",
      {float_setting("scale", a.scale), mode_setting("bad_row", a.bad_row, {"keep_nan", "zero_masked", "zero_nan"})}};
  const auto is_narrower = [&](int input) { return node.inputs[input]->type.dtype != node.inputs[0]->type.dtype; };
  if (limits || is_narrower(Attention::kKeys) || is_narrower(Attention::kValues)) {
    constexpr int64_t kNoLimit = int64_t{1} << 48;
    shown.name = "CachedAttention";
    shown.sizes = {limits.earliest.value_or(-kNoLimit), limits.latest.value_or(kNoLimit)};
    shown.settings.insert(shown.settings.end(),
                          {int_setting("ragged", limits.ragged), float_setting("fill", limits.fill),
                           int_setting("skips_unused", skips_unused && limits.fill == KeyLimits().fill)});
  }
  return {{Attention{a.scale, a.bad_row, a.unused_keys, {limits.earliest, limits.latest, limits.ragged, limits.fill}},
           shown}};
}

std::optional<Translation> show_contraction(const Node& node) {
  const Op& op = node.op;
  if (op.as<MatMul>()) return {{MatMul{}, {"MatMul"}}};
  if (const Attention* attention = op.as<Attention>()) return show_attention(*attention, node);
  const auto is_constant = [](const Value* input) { return input->constant != nullptr; };
  if (const BlockMatMul* blocks = op.as<BlockMatMul>()) {
    if (!std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_constant)) return {};
    return {{BlockMatMul{blocks->bits, blocks->may_round}, {"BlockMatMul", {int_setting("bits", blocks->bits)}}}};
  }
  if (const Linear* linear = op.as<Linear>(); linear && is_constant(node.inputs[kLayerWeights])) {
    PublicOp shown{"Linear", {int_setting("transposed", linear->transposed)}};
    return {{Linear{linear->transposed, show_epilogue(linear->epilogue, shown)}, shown}};
  }
  if (!is_filter(node, kLayerWeights) || !node.inputs[kLayerWeights]->constant) return {};
  PublicOp shown{"Conv"};
  if (const ConvLayer* layer = op.as<ConvLayer>()) {
    return {{ConvLayer{show_conv(layer->conv, shown), show_epilogue(layer->epilogue, shown)}, shown}};
  }
  show_epilogue({}, shown);
  return {{show_conv(*op.as<Conv>(), shown), shown}};
}

std::optional<Translation> show_reduction(const Op& op) {
  if (const Softmax* s = op.as<Softmax>()) return {{Softmax{s->axis}, {"Softmax", {int_setting("axis", s->axis)}}}};
  if (const Norm* n = op.as<Norm>()) {
    return {{Norm{n->centered, n->epsilon},
             {"Norm", {int_setting("centered", n->centered), float_setting("epsilon", n->epsilon)}}}};
  }
  if (const Reduce* r = op.as<Reduce>()) {
    const Setting function = mode_setting("function", r->fn, {"sum", "mean", "product", "max", "min"});
    return {{Reduce{r->fn, r->axes}, {"Reduce", {function, {"axes", {r->axes.begin(), r->axes.end()}}}}}};
  }
  if (const Pool* pool = op.as<Pool>()) {
    PublicOp shown{"Pool", {mode_setting("function", pool->fn, {"max", "mean", "padded_mean"})}};
    return {{Pool{pool->fn, show_window(pool->window, shown)}, shown}};
  }
  return {};
}

std::optional<Translation> show_node(const Node& node) {
  const Op& op = node.op;
  if (const CustomOp* custom = op.as<CustomOp>()) return {{op, *custom->shown}};
  if (op.is(OpClass::kElementwise)) return show_elementwise(node);
  if (op.is(OpClass::kContraction)) return show_contraction(node);
  if (op.is(OpClass::kReduce)) return show_reduction(op);
  if (op.as<Copy>()) return {{Copy{}, {"Copy"}}};
  if (const Concat* c = op.as<Concat>()) return {{Concat{c->axis}, {"Concat", {int_setting("axis", c->axis)}}}};
  if (const Gather* g = op.as<Gather>()) return {{Gather{g->axis}, {"Gather", {int_setting("axis", g->axis)}}}};
  if (const Locate* locate = op.as<Locate>()) return {{Locate{locate->length}, {"Locate", {}, {locate->length}}}};
  if (const TopK* t = op.as<TopK>()) return {{TopK{t->k, t->largest}, {"TopK", {int_setting("largest", t->largest)}}}};
  if (const Iota* iota = op.as<Iota>()) return {{Iota{iota->count}, {"Iota"}}};
  return {};
}

}  // namespace

std::optional<PublicOp> public_op(const Node& node) {
  try {
    std::optional<Translation> translation = show_node(node);
    if (translation && translation->rebuilt == node.op) return std::move(translation->shown);
  } catch (const std::out_of_range&) {
    return std::nullopt;
  }
  return std::nullopt;
}

bool is_filter(const Node& node, int input) {
  return input == kLayerWeights && (node.op.as<Conv>() || node.op.as<ConvLayer>());
}

PluginNode::PluginNode(const PublicOp& shown, cameo_precision allowed, bool from_float16)
    : cameo_node{shown.domain.c_str(), shown.name.c_str(), shown.opset, allowed}, shown_(shown) {
  const auto data = [](const auto& list) { return list.empty() ? nullptr : list.data(); };
  for (const Setting& setting : shown.settings) {
    std::vector<const char*>& texts = texts_.emplace_back();
    for (const std::string& text : setting.texts) texts.push_back(text.c_str());
    attributes_.push_back({setting.name.c_str(), setting.ints.size() + setting.floats.size() + texts.size(),
                           data(setting.ints), data(setting.floats), data(texts)});
  }
  is_from_float16 = from_float16;
  attributes = attributes_.data();
  attribute_count = attributes_.size();
  compute = [](const cameo_node* node, cameo_size a, cameo_arithmetic arithmetic, cameo_size b) -> cameo_size {
    const auto& self = *static_cast<const PluginNode*>(node);
    try {
      return self.name_of(self.combine(self.size_named(a), arithmetic, self.size_named(b)));
    } catch (...) {
      self.error_ = std::current_exception();
      return 0;
    }
  };
}

void PluginNode::add_input(const Type& type, Tensor elements) {
  while (shown_.leaves_out(inputs_.size())) inputs_.emplace_back();
  inputs_.emplace_back(value_of(type)).elements = elements_.emplace_back(std::move(elements)).data();
  inputs = inputs_.data();
  input_count = inputs_.size();
}

void PluginNode::add_output(const Type& type) {
  outputs_.push_back(value_of(type));
  outputs = outputs_.data();
  output_count = outputs_.size();
}

Dim PluginNode::size_named(cameo_size size) const {
  if (error_) std::rethrow_exception(error_);
  if (size >= 0) return size;
  if (~size >= std::ssize(sizes_)) fail(ErrorCode::kInternal, "the plug-in gave {}, which is no size", size);
  return sizes_[~size];
}

cameo_size PluginNode::name_of(const Dim& size) const {
  if (size.constant().value_or(-1) >= 0) return *size.constant();
  const auto position = std::ranges::find(sizes_, size) - sizes_.begin();
  if (position == std::ssize(sizes_)) sizes_.push_back(size);
  return ~position;
}

cameo_value PluginNode::value_of(const Type& type) const {
  static_assert(kMaxRank == CAMEO_MAX_RANK);
  cameo_value value{static_cast<int32_t>(type.dtype), type.rank()};
  for (int axis = 0; axis < type.rank(); ++axis) value.shape[axis] = name_of(type.shape[axis]);
  return value;
}

Dim PluginNode::combine(const Dim& a, cameo_arithmetic arithmetic, const Dim& b) const {
  switch (arithmetic) {
    case CAMEO_ADD: return a + b;
    case CAMEO_SUBTRACT: return a - b;
    case CAMEO_MULTIPLY: return a * b;
    case CAMEO_DIVIDE: return floor_div(a, b);
    case CAMEO_MIN: return min(a, b);
    case CAMEO_MAX: return max(a, b);
    case CAMEO_AGREE:
      if (symbols_) symbols_->require(is_equal(a, b), "the sizes {} and {} must agree", {{a}, {b}});
      return a;
  }
  fail(ErrorCode::kInternal, "the plug-in asked for unknown arithmetic");
}

}  // namespace cameo
