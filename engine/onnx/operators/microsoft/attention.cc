// Heads are [B, heads, length, D] throughout, and masks are added to the scores, [B, H, S, T].

#include "ops/composites/attention.h"

#include <cmath>
#include <limits>

#include "engine/onnx/operators/layers/attention.h"
#include "engine/onnx/operators/quantized/quantization.h"
#include "engine/onnx/operators/slicing.h"
#include "engine/onnx/operators/toolkit.h"
#include "ops/composites/normalize.h"
#include "ops/primitives/indexing.h"

namespace cameo::onnx {
namespace {

constexpr double kHidden = std::numeric_limits<float>::lowest();

// Inputs and outputs from `first` on, and flags, that change the meaning in ways that are not lowered.
void refuse_extras(const Operation& node, int first_input, int first_output,
                   std::initializer_list<std::string_view> flags = {}) {
  for (int i = first_input; i < node.input_count(); ++i) {
    if (node.optional(i)) fail(ErrorCode::kUnsupported, "the optional input {} is not supported", i);
  }
  if (node.wants(first_output)) fail(ErrorCode::kUnsupported, "the optional output {} is not supported", first_output);
  for (const std::string_view flag : flags) {
    if (node.flag(flag)) fail(ErrorCode::kUnsupported, "the attribute '{}' is supported only when it is 0", flag);
  }
}

// Which keys count, from their number in each row (then perhaps their starts), or from a mask of rank 2 to 4.
Expr visible_keys(const Operation& node, Expr given, Expr q, const Dim& keys) {
  expect(given.rank() >= 1 && given.rank() <= 4, "the mask must have rank 1 to 4");
  const Dim &batch = q.dim(0), &queries = q.dim(2);
  given = as_indices(given);
  if (given.rank() == 4) return less(0, slice(slice(given, 2, keys - queries, queries), 3, 0, keys));
  if (given.rank() == 3) return less(0, unsqueeze(given, 1));
  if (given.rank() == 2) return less(0, unsqueeze(unsqueeze(given, 1), 1));

  node.symbols().require(max(is_equal(given.dim(0), batch), is_equal(given.dim(0), batch * 2)),
                         "a mask of {} must have one or two entries for each of {} rows", {given.shape(), {batch}});
  const Expr bounds = pad(given, 0, 0, batch, given.scalar(0)), key = node.builder().iota(keys);
  const auto bound = [&](const Dim& first) { return reshape(slice(bounds, 0, first, batch), {batch, 1, 1, 1}); };
  return less(key, bound(0)) & less_equal(bound(batch), key);
}

// The attention of all but GroupQueryAttention, as [B, S, H * E]. `padding` and `bias` may be null.
Expr attend(const Operation& node, Expr q, Expr k, Expr v, Expr padding, Expr bias, bool causal) {
  const DType dtype = q.dtype();
  q = widened(q);
  const Dim &queries = q.dim(2), &keys = k.dim(2);
  Expr mask = bias ? widened(bias) : Expr();
  if (padding) {
    const Expr penalty =
        select(visible_keys(node, padding, q, keys), q.scalar(0), node.real("mask_filter_value", -10000));
    mask = mask ? mask + penalty : penalty;
  }
  if (causal) {
    const Expr key = node.builder().iota(keys);
    const Expr own = positions(node.builder(), queries, 1) + scalar_size(key, keys - queries);
    mask = select(less_equal(key, own), mask ? mask : q.scalar(0), kHidden);
  }
  Exprs inputs{q, widened(k), widened(v)};
  if (mask) inputs.push_back(with_rank_4(mask));
  return cast(merge_axes(emit(Attention{scale_of(node, q.dim(3))}, inputs), 2, 4), dtype);
}

// From the projection of the input, [B, S, queries + keys + values]. The past and the present stack keys on values.
Exprs self_attention(const Operation& node, Expr projection, Expr padding, Expr past, Expr bias) {
  const std::vector<int64_t>& given = node.integers("qkv_hidden_sizes");
  expect(given.empty() || given.size() == 3, "the attribute 'qkv_hidden_sizes' must have 3 entries");
  Exprs parts = split(projection, 2, given.empty() ? Shape(3, floor_div(projection.dim(2), 3)) : to_shape(given));
  for (Expr& part : parts) part = split_heads(part, node.positive("num_heads"));
  expect(!past || past.rank() == 5, "the past must have rank 5");
  const Expr k = past ? concat({pick(past, 0, 0), parts[1]}, 2) : parts[1];
  const Expr v = past ? concat({pick(past, 0, 1), parts[2]}, 2) : parts[2];
  return {attend(node, parts[0], k, v, padding, bias, node.flag("unidirectional")),
          node.wants(1) ? concat({unsqueeze(k, 0), unsqueeze(v, 0)}, 0) : Expr()};
}

Exprs packed_attention(const Operation& node) {
  refuse_extras(node, 6, 2, {"do_rotary", "past_present_share_buffer"});
  const Expr projection = matmul(node.of_rank(0, 3), node.of_rank(1, 2));
  return self_attention(node, node.optional(2) ? projection + node.of_rank(2, 1) : projection, node.optional(3),
                        node.optional(4), node.optional(5));
}

Exprs quantized_attention(const Operation& node) {
  refuse_extras(node, 9, 2, {"do_rotary", "past_present_share_buffer"});
  const Expr projection =
      multiply({node.of_rank(0, 3), node.scalar(3), node.optional(6)}, {node.of_rank(1, 2), node[4], node.optional(7)});
  return self_attention(node, cast(projection, node[2].dtype()) + node.of_rank(2, 1), node.optional(5),
                        node.optional(8), {});
}

Exprs multi_head_attention(const Operation& node) {
  refuse_extras(node, 8, 3);
  Exprs parts{node[0], node.optional(1), node.optional(2)};
  const auto unpacked = [](Expr packed, int which) { return merge_axes(pick(packed, 3, which), 2, 4); };
  if (node[0].rank() == 5) {
    parts = {unpacked(node[0], 0), unpacked(node[0], 1), unpacked(node[0], 2)};
  } else if (node[1].rank() == 5) {
    parts = {node[0], unpacked(node[1], 0), unpacked(node[1], 1)};
  }

  // Keys and values of rank 4 come from a cache, so they are split and biased already.
  Dim offset = 0;
  for (Expr& part : parts) {
    expect(part && (part.rank() == 3 || (part.rank() == 4 && &part != parts.data())),
           "the queries, keys or values are missing or have the wrong rank");
    if (part.rank() == 4) continue;
    if (node.optional(3)) part = part + slice(node.of_rank(3, 1), 0, offset, part.dim(2));
    offset = offset + part.dim(2);
    part = split_heads(part, node.positive("num_heads"));
  }
  const Expr k = node.optional(6) ? concat({node[6], parts[1]}, 2) : parts[1];
  const Expr v = node.optional(7) ? concat({node[7], parts[2]}, 2) : parts[2];
  return {attend(node, parts[0], k, v, node.optional(4), node.optional(5), node.flag("unidirectional")), k, v};
}

// Turns heads by the rows of two tables that `places`, [B, S], chooses.
Expr rotate_to(Expr heads, Expr places, Expr cosines, Expr sines, bool interleaved) {
  const auto rows = [&](Expr table) { return unsqueeze(gather(table, places, 0), 1); };
  return rotate(heads, rows(cosines), rows(sines), interleaved);
}

// Either one position for each token, or that of the first.
Expr token_places(const Operation& node, int input, const Dim& tokens) {
  const Expr given = as_indices(node[input]);
  if (given.rank() == 2) return given;
  return unsqueeze(reshape(given, {}) + node.builder().iota(tokens), 0);
}

Expr rotary_embedding(const Operation& node) {
  refuse_extras(node, 4, 1, {"is_packed_batching"});
  const Expr x = node.of_rank_at_least(0, 3);
  const int64_t heads = node.integer("num_heads", 0), turned = node.integer("rotary_embedding_dim", 0);
  const auto table = [&](int input) {
    return turned > 0 ? slice(node.of_rank(input, 2), 1, 0, turned / 2) : node.of_rank(input, 2);
  };
  const Expr split =
      x.rank() == 3 ? split_heads(x, heads > 0 ? heads : floor_div(x.dim(2), table(2).dim(1) * 2)) : node.of_rank(0, 4);
  const Expr y = rotate_to(split, token_places(node, 1, split.dim(2)), table(2), table(3), node.flag("interleaved"));
  return x.rank() == 3 ? merge_axes(swap_axes(y, 1, 2), 2, 4) : y;
}

// A cache of this length: the past, if any, with the fresh entries written where `places`, [B, S], says.
Expr updated_cache(Expr past, Expr fresh, Expr places, const Dim& length) {
  const Shape shape{fresh.dim(0), fresh.dim(1), length, fresh.dim(3)};
  const Expr old = past ? pad(past, 2, 0, length - past.dim(2), past.scalar(0)) : full(fresh, shape, 0);
  const Expr heads = reshape(builder_of(fresh).iota(shape[0] * shape[1]), {shape[0], shape[1], 1});
  const Expr rows = merge_axes(locate(heads, length, unsqueeze(places, 1)), 0, 3);
  return reshape(emit(Scatter{ScatterFn::kReplace}, {merge_axes(old, 0, 3), rows, merge_axes(fresh, 0, 3)}), shape);
}

// Attention whose scores are squashed to lie within `cap`, which the composite has no room for.
Expr capped_attention(const Exprs& in, double scale, double cap) {
  const Expr scores = tanh(matmul(in[0], swap_axes(for_each_head(in[1], in[0]), 2, 3)) * (scale / cap)) * cap;
  return swap_axes(matmul(emit(Softmax{3}, {scores + in[3]}), for_each_head(in[2], in[0])), 1, 2);
}

// A sink takes a share of each softmax and gives nothing back, like one more key and value of zeros.
void add_sinks(Exprs& in, Expr sinks) {
  const Expr q = in[0];
  for (const int i : {1, 2}) in[i] = pad(in[i], 2, 0, 1, q.scalar(0));
  const auto spread = [&](Expr x) { return broadcast(x, {q.dim(0), q.dim(1), q.dim(2), x.dim(-1)}); };
  in[3] = concat({spread(in[3]), spread(reshape(sinks, {product(sinks.shape()), 1, 1}))}, 3);
}

// Each row of the batch has its own length, and the cache may be a buffer that is longer than all of them.
Exprs group_query_attention(const Operation& node) {
  refuse_extras(node, 12, 3, {"kv_cache_bit_width", "qk_output", "sliding_window_cache"});
  node.choice("k_quant_type", {"NONE"});
  node.choice("v_quant_type", {"NONE"});
  const int64_t heads = node.positive("num_heads"), groups = node.positive("kv_num_heads");
  const Dim width = floor_div(node.of_rank(0, 3).dim(2), heads + 2 * groups);
  const Exprs parts = node.optional(1) ? Exprs{node[0], node.of_rank(1, 3), node.of_rank(2, 3)}
                                       : split(node[0], 2, {width * heads, width * groups, width * groups});
  Expr q = split_heads(parts[0], heads), k = split_heads(parts[1], groups);

  // A first prompt starts at 0 and is padded on the right. Later tokens end where their row does.
  const Dim tokens = q.dim(2), total = max(node.size(6), 0);
  const Expr ends = reshape(as_indices(node[5]), {q.dim(0), 1}) + 1;
  const Expr starts = maximum(ends - scalar_size(ends, tokens), 0);
  const Expr places = starts + node.builder().iota(tokens);
  if (node.flag("do_rotary")) {
    const Expr turns = node.optional(9) ? token_places(node, 9, tokens) : places;
    for (Expr* x : {&q, &k})
      *x = rotate_to(*x, turns, node.of_rank(7, 2), node.of_rank(8, 2), node.flag("rotary_interleaved"));
  }
  const auto past = [&](int input) { return node.optional(input) ? node.of_rank(input, 4) : Expr(); };
  const Dim length = past(3) ? max(total, past(3).dim(2)) : total;
  const Expr keys = updated_cache(past(3), k, places, length);
  const Expr values = updated_cache(past(4), split_heads(parts[2], groups), places, length);

  const Expr key = node.builder().iota(total), own = unsqueeze(unsqueeze(places, 1), 3);
  Expr visible = less(key, unsqueeze(unsqueeze(ends, 1), 1));
  if (node.flag("causal", true)) visible = visible & less_equal(key, own);
  if (const int64_t window = node.integer("local_window_size", -1); window > 0) {
    visible = visible & less(own - static_cast<double>(window), key);
  }
  q = widened(q);
  const Expr bias = node.optional(10) ? slice(widened(node.of_rank(10, 4)), 3, 0, total) : q.scalar(0);
  Exprs in{q, widened(slice(keys, 2, 0, total)), widened(slice(values, 2, 0, total)), select(visible, bias, kHidden)};
  if (node.optional(11) || node.integer("smooth_softmax", 0) == 1)
    add_sinks(in, node.optional(11) ? widened(node[11]) : q.scalar(0));

  const double scale = scale_of(node, q.dim(3)), cap = node.real("softcap", 0);
  const Expr y = cap > 0 ? capped_attention(in, scale, cap) : emit(Attention{scale}, in);
  return {cast(merge_axes(y, 2, 4), node[0].dtype()), keys, values};
}

constexpr Operator kOperators[] = {
    {"Attention", packed_attention,
     "do_rotary mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes rotary_embedding_dim scale "
     "unidirectional"},
    {"GroupQueryAttention", group_query_attention,
     "causal do_rotary k_quant_type kv_cache_bit_width kv_num_heads local_window_size num_heads qk_norm_epsilon "
     "qk_output "
     "rotary_interleaved scale sliding_window_cache smooth_softmax softcap v_quant_type"},
    {"MultiHeadAttention", multi_head_attention, "mask_filter_value num_heads scale unidirectional"},
    {"QAttention", quantized_attention,
     "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional"},
    {"RotaryEmbedding", rotary_embedding, "interleaved is_packed_batching num_heads rotary_embedding_dim scale"},
};

}  // namespace

Family fused_attention_operators() { return {"Attention", "com.microsoft", kOperators}; }

}  // namespace cameo::onnx
