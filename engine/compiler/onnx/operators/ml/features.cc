#include <algorithm>
#include <numeric>

#include "engine/compiler/onnx/operators/ml/common.h"
#include "ops/ml/lookup.h"
#include "ops/primitives/indexing.h"
#include "ops/primitives/order.h"

namespace cameo::onnx {
namespace {

// Returns the position of each element of x among the keys, or the number of keys if it is not among them. If a key is
// repeated, the last one counts.
Expr position_among(Expr x, const Tensor& given_keys, bool required = false) {
  const DType given = given_keys.dtype();
  expect((given == DType::kString) == (x.dtype() == DType::kString),
         "its keys are {}, but the keys and the input must both be strings or both be numbers", name_of(given));
  const DType dtype = given == DType::kString ? given : is_float(given) ? DType::kFloat64 : DType::kInt64;
  const Tensor keys = given_keys.cast(dtype);

  std::vector<int64_t> order(keys.size());
  std::iota(order.rbegin(), order.rend(), 0);
  Find::with_key_type(dtype, [&]<typename T>(const T&) {
    const std::span<const T> values = keys.values<T>();
    std::ranges::stable_sort(order, [&](int64_t a, int64_t b) { return comes_before(values[a], values[b]); });
  });
  order.push_back(keys.size());

  Builder& builder = builder_of(x);
  const Expr original = builder.constant(Tensor::of({keys.size() + 1}, order));
  const Expr sorted = gather(builder.constant(keys), slice(original, 0, 0, keys.size()), 0);
  return gather(original, emit(Find{required}, {cast(x, dtype), sorted}), 0);
}

// Returns what an encoder gives for an unknown key, as a vector of one element.
Tensor default_value(const Operation& node, DType dtype) {
  if (node.has("default_tensor")) return list_attribute(node, "default_tensor").cast(dtype).reshaped({1});
  if (dtype == DType::kString)
    return Tensor::of<std::string>({1}, {std::string(node.text("default_string", "_Unused"))});
  if (is_float(dtype)) return Tensor::of<double>({1}, {node.real("default_float", -0.0f)}).cast(dtype);
  return Tensor::of<int64_t>({1}, {node.integer("default_int64", -1)}).cast(dtype);
}

Expr translate(const Operation& node, const Tensor& keys, const Tensor& values) {
  expect(keys.size() == values.size(), "it has {} keys but {} values", keys.size(), values.size());
  const Expr table =
      concat({node.builder().constant(values), node.builder().constant(default_value(node, values.dtype()))}, 0);
  return gather(table, position_among(node[0], keys), 0);
}

// Maps strings to integers or integers to strings, depending on the type of the input.
Expr translate_either_way(const Operation& node, const Tensor& strings, const Tensor& integers) {
  return node[0].dtype() == DType::kString ? translate(node, strings, integers) : translate(node, integers, strings);
}

Tensor counting(int64_t count) {
  Tensor numbers(DType::kInt64, {count});
  std::iota(numbers.values<int64_t>().begin(), numbers.values<int64_t>().end(), 0);
  return numbers;
}

Expr label_encoder(const Operation& node) {
  if (node.has("classes_strings")) {
    const Tensor classes = list_attribute(node, "classes_strings");
    return translate_either_way(node, classes, counting(classes.size()));
  }
  return translate(node, first_list_attribute(node, {"keys_strings", "keys_int64s", "keys_floats", "keys_tensor"}),
                   first_list_attribute(node, {"values_strings", "values_int64s", "values_floats", "values_tensor"}));
}

Expr category_mapper(const Operation& node) {
  return translate_either_way(node, list_attribute(node, "cats_strings"), list_attribute(node, "cats_int64s"));
}

Expr one_hot_encoder(const Operation& node) {
  const Tensor categories = first_list_attribute(node, {"cats_strings", "cats_int64s"});
  const Expr position = position_among(node[0], categories, !node.flag("zeros", true));
  return cast(equal(unsqueeze(position, position.rank()), node.builder().iota(categories.size())), DType::kFloat32);
}

// Returns one row with the map's value for each key of `vocabulary`, or `absent` for a key that the map lacks.
Expr spread_map(const Operation& node, const Tensor& vocabulary, const Tensor& absent) {
  const Exprs entries = node.builder().emit(MapEntries{vocabulary.dtype(), absent.dtype()}, {node[0]});
  const Expr count = node.builder().size_values({entries[0].dim(0)}, {});
  const Expr sources = emit(Scatter{ScatterFn::kReplace},
                            {broadcast(count, {vocabulary.size() + 1}), position_among(entries[0], vocabulary),
                             node.builder().iota(entries[0].dim(0))});
  const Expr values = concat({entries[1], node.builder().constant(absent)}, 0);
  return unsqueeze(gather(values, slice(sources, 0, 0, vocabulary.size()), 0), 0);
}

Expr dict_vectorizer(const Operation& node) {
  return spread_map(node, first_list_attribute(node, {"string_vocabulary", "int64_vocabulary"}),
                    Tensor::zeros(node[0].type().element_dtype, {1}));
}

Expr cast_map(const Operation& node) {
  const std::string_view to = node.choice("cast_to", {"TO_FLOAT", "TO_STRING", "TO_INT64"});
  const DType dtype = to == "TO_FLOAT" ? DType::kFloat32 : to == "TO_STRING" ? DType::kString : DType::kInt64;
  if (node.choice("map_form", {"DENSE", "SPARSE"}) == "SPARSE") {
    expect(node.positive("max_map", 1) <= 1 << 20, "'max_map' is past the limit of 2^20");
    return spread_map(node, counting(node.positive("max_map", 1)), Tensor::of<float>({1}, {0}).cast(dtype));
  }
  const Exprs entries = node.builder().emit(MapEntries{DType::kInt64, dtype}, {node[0]});
  return unsqueeze(gather(entries[1], emit(TopK{entries[0].dim(0), false}, {entries[0]}), 0), 0);
}

Expr imputer(const Operation& node) {
  const Expr x = node[0];
  const Tensor given = first_list_attribute(node, {"imputed_value_floats", "imputed_value_int64s"});
  const Expr imputed = node.builder().constant(given.cast(x.dtype()));
  if (!is_float(x.dtype())) {
    const Tensor replaced = Tensor::of<int64_t>({}, {node.integer("replaced_value_int64", 0)});
    return select(equal(x, node.builder().constant(replaced.cast(x.dtype()))), imputed, x);
  }
  const double replaced = node.real("replaced_value_float", 0);
  return select(std::isnan(replaced) ? is_nan(x) : equal(x, replaced), imputed, x);
}

Expr scaler(const Operation& node) {
  const Expr x = as_real(node[0]);
  const auto parameter = [&](std::string_view name) { return cast(float_list(node, name), x.dtype()); };
  return cast((x - parameter("offset")) * parameter("scale"), DType::kFloat32);
}

Expr normalizer(const Operation& node) {
  const Expr x = feature_rows(node);
  const std::string_view kind = node.choice("norm", {"MAX", "L1", "L2"});
  const Expr norm = kind == "MAX"  ? reduce(ReduceFn::kMax, x, {1})
                    : kind == "L1" ? reduce(ReduceFn::kSum, abs(x), {1})
                                   : sqrt(reduce(ReduceFn::kSum, x * x, {1}));
  return reshape(x / select(equal(norm, 0), 1, norm), node[0].shape());
}

Expr binarizer(const Operation& node) {
  return cast(less(node.real("threshold", 0), as_real(node[0])), node[0].dtype());
}

Expr as_rows(Expr x) { return x.rank() == 1 ? unsqueeze(x, 0) : x; }

Expr array_feature_extractor(const Operation& node) {
  const Expr x = as_rows(node.of_rank_at_least(0, 1)), indices = as_indices(node[1]);
  return gather(x, merge_axes(indices, 0, indices.rank()), x.rank() - 1);
}

Expr feature_vectorizer(const Operation& node) {
  const std::vector<int64_t>& widths = node.integers("inputdimensions");
  expect(std::ssize(widths) == node.input_count(), "'inputdimensions' must have an entry for each input");
  Exprs parts;
  for (int i = 0; i < node.input_count(); ++i) {
    const Expr x = cast(as_rows(node.of_rank_at_least(i, 1)), DType::kFloat32), rows = merge_axes(x, 1, x.rank());
    parts.push_back(pad(rows, 1, 0, widths[i] - rows.dim(1), rows.scalar(0)));
  }
  return concat(parts, 1);
}

// The maps are never built: the scores stay a tensor, and the model's output carries the labels.
Expr zip_map(const Operation& node) {
  const Expr scores = feature_rows(node);
  node.symbols().require(is_equal(scores.dim(1), class_labels(node).size()), "the scores {} do not fit {} labels",
                         {scores.shape(), {class_labels(node).size()}});
  return scores;
}

constexpr Operator kOperators[] = {
    {"ArrayFeatureExtractor", array_feature_extractor},
    {"Binarizer", binarizer, "threshold"},
    {"CastMap", cast_map, "cast_to map_form max_map", Takes::kContainers},
    {"CategoryMapper", category_mapper, "cats_int64s cats_strings default_int64 default_string"},
    {"DictVectorizer", dict_vectorizer, "int64_vocabulary string_vocabulary", Takes::kContainers},
    {"FeatureVectorizer", feature_vectorizer, "inputdimensions"},
    {"Imputer", imputer, "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64"},
    {"LabelEncoder", label_encoder,
     "classes_strings default_float default_int64 default_string default_tensor keys_floats keys_int64s keys_strings "
     "keys_tensor values_floats values_int64s values_strings values_tensor"},
    {"Normalizer", normalizer, "norm"},
    {"OneHotEncoder", one_hot_encoder, "cats_int64s cats_strings zeros"},
    {"Scaler", scaler, "offset scale"},
    {"ZipMap", zip_map, "classlabels_int64s classlabels_strings"},
};

}  // namespace

Family feature_operators() { return {"Features and labels", "ai.onnx.ml", kOperators}; }

}  // namespace cameo::onnx
