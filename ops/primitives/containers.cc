#include "ops/primitives/containers.h"

#include <algorithm>

#include "ops/fail.h"
#include "ops/primitives/movement.h"
#include "ops/primitives/sequences.h"
#include "ops/primitives/views.h"

namespace cameo {
namespace {

Tensor container_of(DType dtype, const Tensors& elements) {
  Tensor container(dtype, {std::ssize(elements)});
  std::copy(elements.begin(), elements.end(), container.values<Tensor>().begin());
  return container;
}

// Makes a tensor safe to keep. A kernel's inputs may lie in the arena, but a container outlives the step.
Tensor owned(const Tensor& tensor) {
  return tensor.dtype() == DType::kSequence ? shareable(tensor) : run_op(Copy{}, {tensor})[0];
}

void expect_sequence(const Type& type) {
  expect(type.dtype == DType::kSequence, "expected a sequence, not {}", to_string(type));
}

Type type_with_late_sizes(DType dtype, int rank, Symbols& symbols) {
  if (dtype == DType::kUndefined || rank < 0) return Type::unranked(dtype);
  Type type{dtype, Shape(rank)};
  for (Dim& size : type.shape) size = symbols.late();
  return type;
}

// Returns what is still known of a container's type once it holds one more element of this type.
Type with_element(Type container, const Type& element) {
  // Nesting is limited, because a loop could otherwise nest containers without end.
  expect(
      element.dtype != DType::kOptional && (element.dtype != DType::kSequence || container.dtype == DType::kOptional),
      "{} cannot be put into {}", to_string(element), to_string(container));
  const bool was_empty = container.shape[0] == 0;
  expect(container.element_dtype == element.dtype || container.element_dtype == DType::kUndefined || was_empty,
         "a sequence of {} cannot hold {}", name_of(container.element_dtype), to_string(element));
  if (was_empty) container.element_dtype = element.dtype;
  container.element_rank = was_empty || container.element_rank == element.rank() ? element.rank() : -1;
  container.shape[0] = container.shape[0] + 1;
  return container;
}

}  // namespace

Types Collect::infer(const Types& in, Symbols&) const {
  Type type{.dtype = container, .shape = {0}, .element_dtype = element_dtype};
  for (const Type& element : in) type = with_element(type, element);
  return {type};
}

Tensors Collect::produce(const Tensors& in) const {
  Tensors elements(in.size());
  std::transform(in.begin(), in.end(), elements.begin(), owned);
  return {container_of(container, elements)};
}

Types Element::infer(const Types& in, Symbols& symbols) const {
  expect(is_container(in[0].dtype), "expected a sequence or an optional, not {}", to_string(in[0]));
  const DType dtype = in[0].element_dtype;
  return {type_with_late_sizes(dtype, is_container(dtype) ? 1 : in[0].element_rank, symbols)};
}

Tensors Element::produce(const Tensors& in) const {
  if (in[0].size() == 0) fail(ErrorCode::kInvalidInput, "the {} is empty", name_of(in[0].dtype()));
  return {in[0].values<Tensor>()[checked_index(in[1].values<int64_t>()[0], in[0].size())]};
}

Types Splice::infer(const Types& in, Symbols&) const {
  expect_sequence(in[0]);
  if (in.size() == 3) return {with_element(in[0], in[2])};
  Type shorter = in[0];
  shorter.shape[0] = max(shorter.shape[0] - 1, 0);
  return {shorter};
}

Tensors Splice::produce(const Tensors& in) const {
  const int64_t position = in[1].values<int64_t>()[0], length = in[0].size();
  if (in.size() == 2) return {with_erased(in[0], checked_index(position, length))};
  return {with_inserted(in[0], position == length ? length : checked_index(position, length), owned(in[2]))};
}

Types Cut::infer(const Types& in, Symbols&) const {
  return {{.dtype = DType::kSequence,
           .shape = in[1].shape,
           .element_dtype = in[0].dtype,
           .element_rank = in[0].rank() - drop_axis}};
}

Tensors Cut::produce(const Tensors& in) const {
  Tensors pieces;
  int64_t start = 0;
  for (const int64_t size : in[1].values<int64_t>()) {
    const Tensor piece = run_op(Slice{axis, start, size}, {in[0]})[0];
    std::vector<int64_t> shape = piece.shape();
    if (drop_axis) shape.erase(shape.begin() + axis);
    pieces.push_back(piece.reshaped(shape));
    start += size;
  }
  if (start != in[0].shape()[axis]) {
    fail(ErrorCode::kInvalidInput, "the pieces add up to {}, but the axis has {} entries", start, in[0].shape()[axis]);
  }
  return {container_of(DType::kSequence, pieces)};
}

Types Join::infer(const Types& in, Symbols& symbols) const {
  expect_sequence(in[0]);
  return {
      type_with_late_sizes(in[0].element_dtype, in[0].element_rank < 0 ? -1 : in[0].element_rank + new_axis, symbols)};
}

Tensors Join::produce(const Tensors& in) const {
  Tensors parts(in[0].values<Tensor>().begin(), in[0].values<Tensor>().end());
  if (parts.empty()) fail(ErrorCode::kInvalidInput, "the sequence is empty");
  int at = 0;
  for (Tensor& part : parts) {
    std::vector<int64_t> shape = part.shape();
    at = static_cast<int>(checked_index(axis, part.rank() + new_axis));
    if (new_axis) shape.insert(shape.begin() + at, 1);
    part = part.reshaped(shape);
  }
  return run_op(Concat{at}, parts);
}

}  // namespace cameo
