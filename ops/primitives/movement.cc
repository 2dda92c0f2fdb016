#include "ops/primitives/movement.h"

#include "ops/fail.h"

namespace cameo {

int64_t checked_index(int64_t index, int64_t length) {
  if (index < -length || index >= length) {
    fail(ErrorCode::kInvalidInput, "index {} is out of range: it must lie in [{}, {}]", index, -length, length - 1);
  }
  return index < 0 ? index + length : index;
}

Types Concat::infer(const Types& in, Symbols& symbols) const {
  Type result = in[0];
  for (const Type& part : std::span(in).subspan(1)) {
    expect(part.dtype == result.dtype && part.rank() == result.rank(), "cannot concatenate {} and {}", to_string(in[0]),
           to_string(part));
    for (int i = 0; i < result.rank(); ++i) {
      Dim& size = result.shape[i];
      if (i == axis) {
        size = symbols.bounded(size + part.shape[i]);
      } else {
        symbols.require(is_equal(size, part.shape[i]), "cannot concatenate {} and {}", {in[0].shape, part.shape});
        if (part.shape[i].weight() < size.weight()) size = part.shape[i];
      }
    }
  }
  return {result};
}

void Concat::evaluate(const Call& call) const { for_each_part(call, copy); }

Types Gather::infer(const Types& in, Symbols&) const {
  expect(in[1].dtype == DType::kInt64, "indices cannot be {}", name_of(in[1].dtype));
  Shape shape = in[0].shape;
  shape.insert(shape.erase(shape.begin() + axis), in[1].shape.begin(), in[1].shape.end());
  return {{in[0].dtype, shape}};
}

void Gather::evaluate(const Call& call) const {
  const View &data = call.in[0], &indices = call.in[1], &out = call.out[0];
  const int64_t length = data.shape[axis], inner = data.size(axis + 1, data.rank()), count = indices.size();
  for (int64_t outer = 0; outer < data.size(0, axis); ++outer) {
    for (int64_t i = 0; i < count; ++i) {
      const int64_t index = checked_index(indices.as<int64_t>()[i], length);
      copy_elements(data.dtype, data.at((outer * length + index) * inner), 1, out.at((outer * count + i) * inner), 1,
                    inner);
    }
  }
}

}  // namespace cameo
