#include "engine/compiler/onnx/operation.h"

#include <algorithm>

#include "engine/compiler/onnx/scope.h"
#include "ops/primitives/movement.h"

namespace cameo::onnx {
namespace {

// An input with more entries than this is pinned as a constant, instead of getting a symbol for each entry.
constexpr int64_t kMaxSizes = 1024;

template <typename T>
const T& single(const std::vector<T>& values, const Attribute& attribute, const char* kind) {
  expect(values.size() == 1, "the attribute '{}' must be {}", attribute.name, kind);
  return values[0];
}

template <typename T>
const std::vector<T>& list(const Attribute* attribute, const std::vector<T> Attribute::*member, const char* kind) {
  static const std::vector<T> kEmpty;
  if (!attribute) return kEmpty;
  const size_t held = attribute->ints.size() + attribute->floats.size() + attribute->strings.size();
  expect((attribute->*member).size() == held && !attribute->tensor, "the attribute '{}' must be a list of {}",
         attribute->name, kind);
  return attribute->*member;
}

// A shape is often concatenated from known sizes and a few computed ones. Reading each part separately keeps the known
// sizes known.
Shape read_sizes(Builder& builder, Expr x) {
  if (!x.value()->made_by<Concat>() || x.rank() != 1) return builder.read_sizes(x);
  Shape sizes;
  for (const Expr part : builder.exprs(x.value()->producer->inputs)) {
    for (const Dim& size : builder.read_sizes(part)) sizes.push_back(size);
  }
  return sizes;
}

}  // namespace

const std::string& Operation::op() const { return node_.op; }
int64_t Operation::opset() const { return node_.opset; }
Builder& Operation::builder() const { return scope_.builder(); }
bool Operation::in_subgraph() const { return scope_.environment().in_subgraph; }

const Extensions& Operation::extensions() const { return scope_.environment().source->extensions; }
int Operation::output_count() const { return static_cast<int>(node_.outputs.size()); }
bool Operation::wants(int output) const { return output < output_count() && !node_.outputs[output].empty(); }

Expr Operation::operator[](int index) const {
  expect(bool(optional(index)), "input {} is missing", index);
  return inputs_[index];
}

Expr Operation::of_rank(int index, int rank) const {
  expect((*this)[index].rank() == rank, "input {} must have rank {}", index, rank);
  return inputs_[index];
}

Expr Operation::of_rank_at_least(int index, int rank) const {
  expect((*this)[index].rank() >= rank, "input {} must have rank {} or more", index, rank);
  return inputs_[index];
}

Expr Operation::scalar(int index) const { return reshape((*this)[index], {}); }

Exprs Operation::inputs(int first) const {
  Exprs all;
  for (int index = first; index < input_count(); ++index) all.push_back((*this)[index]);
  return all;
}

Shape Operation::sizes(int index) const {
  const Expr input = (*this)[index];
  expect(is_integer(input.dtype()), "input {} must hold integers", index);
  if (!constant_shape(input.shape())) throw NeedsShapes{};
  if (!input.value()->constant && product(input.shape()).highest() > kMaxSizes) throw NeedsValue{input.value()};
  return read_sizes(builder(), input);
}

Dim Operation::size(int index) const {
  const Shape entries = sizes(index);
  expect(entries.size() == 1, "input {} must have one element", index);
  return entries[0];
}

Shape Operation::shape(int index) const {
  const Shape entries = sizes(index);
  expect(entries.size() <= kMaxRank, "the rank {} is past the limit of {}", entries.size(), kMaxRank);
  Shape shape;
  for (const Dim& size : entries) {
    symbols().require(is_at_most(0, size), "the sizes {} must not be negative", {entries});
    shape.push_back(max(size, 0));
  }
  return shape;
}

Tensor Operation::constant(int index) const { return builder().read_constant((*this)[index]); }

std::vector<int64_t> Operation::constant_integers(int index) const {
  if (product((*this)[index].shape()) == 0) return {};
  const Tensor tensor = constant(index).cast(DType::kInt64);
  return {tensor.values<int64_t>().begin(), tensor.values<int64_t>().end()};
}

int64_t Operation::constant_integer(int index) const {
  const std::vector<int64_t> values = constant_integers(index);
  expect(values.size() == 1, "input {} must have one element", index);
  return values[0];
}

int64_t Operation::fixed(const Dim& size_of_an_input) const {
  if (const auto size = size_of_an_input.constant()) return *size;
  const bool open = std::any_of(inputs_.begin(), inputs_.end(), [](Expr x) { return x && !constant_shape(x.shape()); });
  if (!open) fail(ErrorCode::kInternal, "the size {} is not that of an input", size_of_an_input.to_string());
  throw NeedsShapes{};
}

const Attribute* Operation::find(std::string_view name) const { return scope_.environment().resolve(node_.find(name)); }

const Attribute& Operation::attribute(std::string_view name) const {
  const Attribute* found = find(name);
  expect(found != nullptr, "the attribute '{}' is missing", name);
  return *found;
}

int64_t Operation::integer(std::string_view name, std::optional<int64_t> otherwise) const {
  if (otherwise && !has(name)) return *otherwise;
  return single(attribute(name).ints, attribute(name), "an integer");
}

int64_t Operation::positive(std::string_view name, std::optional<int64_t> otherwise) const {
  const int64_t value = integer(name, otherwise);
  expect(value > 0 && value <= INT32_MAX, "the attribute '{}' is {}, but must lie between 1 and 2^31 - 1", name, value);
  return value;
}

double Operation::real(std::string_view name, std::optional<float> otherwise) const {
  if (otherwise && !has(name)) return *otherwise;
  const Attribute& given = attribute(name);
  return given.ints.size() == 1 ? given.ints[0] : single(given.floats, given, "a float");
}

std::string_view Operation::text(std::string_view name, std::optional<std::string_view> otherwise) const {
  if (otherwise && !has(name)) return *otherwise;
  return single(attribute(name).strings, attribute(name), "a string");
}

DType Operation::dtype(std::string_view name, std::optional<DType> otherwise) const {
  if (otherwise && integer(name, 0) == 0) return *otherwise;
  return dtype_from_number(integer(name));
}

Expr Operation::tensor(std::string_view name) const {
  const StoredTensor* tensor = attribute(name).tensor.get();
  expect(tensor != nullptr, "the attribute '{}' must be a tensor", name);
  return builder().constant(scope_.environment().source->constants.at(tensor));
}

const std::vector<int64_t>& Operation::integers(std::string_view name) const {
  return list(find(name), &Attribute::ints, "integers");
}

const std::vector<float>& Operation::reals(std::string_view name) const {
  return list(find(name), &Attribute::floats, "floats");
}

const std::vector<std::string>& Operation::texts(std::string_view name) const {
  return list(find(name), &Attribute::strings, "strings");
}

std::string_view Operation::choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
  const std::string_view given = text(name, *choices.begin());
  if (given.empty()) return *choices.begin();
  if (std::find(choices.begin(), choices.end(), given) != choices.end()) return given;
  std::string known;
  for (const std::string_view choice : choices) known += fmt::format("{}{}", known.empty() ? "" : ", ", choice);
  fail(ErrorCode::kUnsupported, "the attribute '{}' is '{}', but must be one of: {}", name, given, known);
}

int Operation::axis(int rank, std::optional<int64_t> otherwise) const {
  return checked_axis(integer("axis", otherwise), rank);
}

std::vector<int64_t> Operation::integers(std::string_view name, int index) const {
  return optional(index) ? constant_integers(index) : integers(name);
}

Shape Operation::sizes(std::string_view name, int index) const {
  return optional(index) ? sizes(index) : to_shape(integers(name));
}

Exprs Operation::captured() const {
  Exprs values;
  for (const std::string& name : node_.captures) {
    if (const Expr value = scope_.find(name)) values.push_back(value);
  }
  return values;
}

Expr Operation::trip() const { return scope_.find(kTrip); }
bool Operation::captures_trip() const { return !node_.captures.empty() && node_.captures.back() == kTrip; }

Body Operation::subgraph(std::string_view name) const {
  const GraphDef* graph = attribute(name).graph.get();
  expect(graph != nullptr, "the attribute '{}' must be a graph", name);
  std::vector<std::string_view> captures;
  for (const std::string& capture : node_.captures) {
    if (scope_.find(capture)) captures.push_back(capture);
  }
  return [environment = scope_.environment(), graph, captures](Builder& builder, const Exprs& in) {
    // Old files list a subgraph's initializers among its inputs, after those that are passed.
    const size_t passed = in.size() - captures.size();
    const auto& ports = graph->inputs;
    expect(passed <= ports.size() &&
               std::all_of(ports.begin() + passed, ports.end(), [](auto& p) { return p.has_default; }),
           "the subgraph has {} inputs, but is given {}", ports.size(), passed);
    const std::string origin = builder.symbols().origin();
    Scope scope(builder, {environment.source, true, environment.arguments, environment.deferrals}, *graph);
    for (size_t i = 0; i < captures.size(); ++i) scope.define(captures[i], in[passed + i]);
    scope.define_initializers();
    for (size_t i = 0; i < passed; ++i) scope.define(ports[i].name, in[i]);
    Exprs outputs = scope.lower();
    builder.symbols().set_origin(origin);
    return outputs;
  };
}

std::vector<int> checked_axes(const std::vector<int64_t>& axes, int rank) {
  std::vector<int> checked;
  for (const int64_t given : axes) {
    const int axis = checked_axis(given, rank);
    expect(std::find(checked.begin(), checked.end(), axis) == checked.end(), "the axis {} is listed twice", axis);
    checked.push_back(axis);
  }
  return checked;
}

}  // namespace cameo::onnx
