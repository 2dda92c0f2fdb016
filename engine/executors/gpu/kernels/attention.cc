// Attention is two matrix products with a masked softmax between them. For a single query, as in decoding, the products
// are too thin for a library, and the softmax's kernel does them too. (cuDNN's fused attention has no float32.)

#include "products.h"
#include "source.h"

namespace cameo::gpu {
namespace {

constexpr std::string_view kFields = R"(
  int lanes, rows, heads, queries, keys, depth, width, heads_per_key;
  int multiplies, has_mask, bad_row;
  float scale;
  int q[4], k[4], v[4], mask[4], out[4];  /* strides */
)";

constexpr std::string_view kAttention = R"(
  SHARED float values[GROUP_SIZE];
  const int row = min(ROW, a.rows - 1), keys = ROW < a.rows ? a.keys : 0;
  const int query = row % a.queries, head = row / a.queries % a.heads, batch = row / a.queries / a.heads;
  q += batch * a.q[0] + head * a.q[1] + query * a.q[2];
  k += batch * a.k[0] + head / a.heads_per_key * a.k[1];
  v += batch * a.v[0] + head / a.heads_per_key * a.v[1];
  mask += batch * a.mask[0] + head * a.mask[1] + query * a.mask[2];
  out += batch * a.out[0] + query * a.out[1] + head * a.out[2];
  scores += (long)row * a.keys;

  float top = -INF, sum = 0.0f;
  for (int t = LANE; t < keys; t += a.lanes) {
    float score = a.multiplies ? 0.0f : scores[t];
    for (int d = 0; a.multiplies && d < a.depth; ++d) score = fma(q[d * a.q[3]], k[t * a.k[2] + d * a.k[3]], score);
    score *= a.scale;
    if (a.has_mask) score += mask[t * a.mask[3]];
    scores[t] = score;
    top = larger(top, score);
  }
  top = across(MAX, top, a.lanes, values);
  for (int t = LANE; t < keys; t += a.lanes) sum += scores[t] = exp(scores[t] - top);
  sum = across(SUM, sum, a.lanes, values);
  const int is_zeroed = a.bad_row == 1 ? top == -INF : a.bad_row == 2 && sum != sum;
  for (int t = LANE; t < keys; t += a.lanes) scores[t] = is_zeroed ? 0.0f : scores[t] / sum;
  BARRIER;

  const int width = a.multiplies && ROW < a.rows ? a.width : 0;
  for (int e = LANE; e < width; e += a.lanes) {
    float result = 0.0f;
    for (int t = 0; t < keys; ++t) result = fma(scores[t], v[t * a.v[2] + e * a.v[3]], result);
    out[e * a.out[3]] = result;
  }
)";

using Four = std::array<int64_t, 4>;

Four strides_of(const cameo_tensor& tensor) {
  Four strides;
  for (int axis = 0; axis < 4; ++axis) strides[axis] = tensor.shape[axis] == 1 ? 0 : tensor.strides[axis];
  return strides;
}

// Presents a tensor as matrices that are indexed by [batch, head of the keys, query head within that head's group].
class Heads {
 public:
  Heads(void* data, const Four& shape, const Four& strides, int64_t key_heads)
      : data_(data),
        shape_{shape[0], key_heads, shape[1] / key_heads, shape[2], shape[3]},
        strides_{strides[0], strides[1] * shape_[2], strides[1], strides[2], strides[3]} {}

  // Takes the tensor's axes in the given order.
  Heads(const cameo_tensor& tensor, const Four& order, int64_t key_heads)
      : Heads(tensor.data, pick(tensor.shape, order), pick(tensor.strides, order), key_heads) {}

  operator cameo_tensor() const { return {CAMEO_FLOAT32, 5, shape_.data(), strides_.data(), data_}; }

 private:
  static Four pick(const int64_t* numbers, const Four& order) {
    return {numbers[order[0]], numbers[order[1]], numbers[order[2]], numbers[order[3]]};
  }

  void* data_;
  std::array<int64_t, 5> shape_;
  std::array<int64_t, 5> strides_;
};

class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(Gpu& gpu, const Node& node, int bad_row)
      : program_(gpu.program(kernel_text({{"const float", "q"},
                                          {"const float", "k"},
                                          {"const float", "v"},
                                          {"const float", "mask"},
                                          {"float", "scores"},
                                          {"float", "out"}},
                                         kFields, kAttention))),
        scale_(node.real("scale")),
        bad_row_(bad_row),
        precision_(node.precision) {}

  void enqueue(Gpu& gpu, const cameo_call& call) const override {
    const cameo_tensor &q = call.inputs[0], &k = call.inputs[1], &v = call.inputs[2], &out = call.outputs[0];
    const bool has_mask = call.input_count > 3;
    const cameo_tensor& mask = has_mask ? call.inputs[3] : q;
    const int64_t heads = q.shape[1], queries = q.shape[2], key_heads = k.shape[1], keys = k.shape[2];

    const Heads by_query(q, {0, 1, 2, 3}, key_heads), by_key(k, {0, 1, 3, 2}, key_heads);
    const Heads by_value(v, {0, 1, 2, 3}, key_heads), results(out, {0, 2, 1, 3}, key_heads);
    const Heads scores(call.scratch, {q.shape[0], heads, queries, keys},
                       {heads * queries * keys, queries * keys, keys, 1}, key_heads);
    const bool by_library = queries > 1 && is_blas_operand(by_query) && is_blas_operand(by_key) &&
                            is_blas_operand(by_value) && is_blas_operand(results, false);

    if (by_library) multiply(gpu, by_query, by_key, scores, precision_);
    const int64_t rows = size_of(q, 0, 3), lanes = by_library ? lanes_for(keys, true) : kLanesThatMultiply;
    gpu.launch(program_, rows * lanes, {q.data, k.data, v.data, mask.data, call.scratch, out.data},
               Args(lanes, rows, heads, queries, keys, q.shape[3], v.shape[3], heads / key_heads, !by_library, has_mask,
                    bad_row_, scale_, strides_of(q), strides_of(k), strides_of(v), strides_of(mask), strides_of(out)));
    if (by_library) multiply(gpu, scores, by_value, results, precision_);
  }

 private:
  // There is a lane for each element of a head of the usual size.
  static constexpr int kLanesThatMultiply = 64;

  Program program_;
  float scale_;
  int bad_row_;
  cameo_precision precision_;
};

}  // namespace

Bid attention(const Node& node) {
  node.require_floats();
  const cameo_size *q = node.inputs[0].shape, keys = node.inputs[1].shape[2];
  return {compile_as<AttentionKernel>(node, node.choice("bad_row", {"keep_nan", "zero_masked", "zero_nan"})), true,
          node.product(std::array<cameo_size, 5>{q[0], q[1], q[2], keys, sizeof(float)})};
}

}  // namespace cameo::gpu
