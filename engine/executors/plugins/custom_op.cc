#include "engine/executors/plugins/custom_op.h"

#include "engine/executors/plugins/device.h"
#include "ops/fail.h"
#include "ops/resources/foreign_code.h"

namespace cameo {

Tensor shown_elements(const Value& value) {
  constexpr int64_t kMostShown = 65536;
  return value.constant && value.constant->size() <= kMostShown ? value.constant->load() : Tensor();
}

Types CustomOp::infer(const Types& in, Symbols& symbols) const {
  PluginNode node(*shown);
  node.collect_requirements(symbols);
  node.output_count = outputs;
  for (size_t i = 0; i < in.size(); ++i) {
    expect(is_plain(in[i].dtype), "a plug-in's operator cannot take {}", name_of(in[i].dtype));
    node.add_input(in[i], constants[i]);
  }
  std::vector<cameo_value> results(outputs);
  cameo_message message{};
  const ForeignCode plugin;
  const cameo_status status = definition->infer(&node, results.data(), &message);
  node.size_named(0);  // This throws if compute() failed, which is then the real cause.
  if (status != CAMEO_OK) throw plugin_error(status, message);

  Types types;
  for (const cameo_value& result : results) {
    const auto dtype = static_cast<DType>(result.dtype);
    if (result.dtype != static_cast<int32_t>(dtype) || !is_plain(dtype) || size_of(dtype) == 0 || result.rank < 0 ||
        result.rank > kMaxRank) {
      fail(ErrorCode::kInternal, "the plug-in gave output {} the type {} and the rank {}", types.size(), result.dtype,
           result.rank);
    }
    Shape& shape = types.emplace_back(Type{dtype}).shape;
    for (const cameo_size size : std::span(result.shape, result.rank)) {
      shape.push_back(node.size_named(size));
      symbols.require(is_at_most(0, shape.back()), "an output cannot have the size {}", {{shape.back()}});
    }
  }
  return types;
}

void CustomOp::evaluate(const Call& call) const {
  const PluginNode node(*shown);
  std::vector<cameo_tensor> in, out;
  for (const View& input : call.in) {
    while (shown->leaves_out(in.size())) in.emplace_back();
    in.push_back(show(input));
  }
  for (const View& output : call.out) out.push_back(show(output));
  const cameo_call operands{nullptr, in.data(), in.size(), out.data(), out.size()};
  cameo_message message{};
  const ForeignCode plugin;
  const cameo_status status = definition->run(&node, &operands, &message);
  if (status != CAMEO_OK) throw plugin_error(status, message);
}

}  // namespace cameo
