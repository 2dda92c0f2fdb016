#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cameo/tensor.h"
#include "engine/compiler/onnx/file/file.h"

namespace cameo::onnx {

class Message;

// A tensor as a file holds it. Large ones stay in the file until they are loaded.
struct StoredTensor {
  std::string name;
  DType dtype = DType::kUndefined;
  std::vector<int64_t> shape;

  // The elements are in one of these three places.
  Tensor elements;
  FileRange range;
  std::shared_ptr<StoredTensor> sparse_values, sparse_indices;

  // For external data, the file's recorded name. `range` has no file until that has been found.
  std::string location;

  // The size of the elements in a file, where narrow types are packed.
  int64_t stored_bytes() const;

  Tensor load() const;
};

StoredTensor parse_tensor(Message message);
StoredTensor parse_sparse_tensor(Message message);
std::string serialize_tensor(const Tensor& tensor, const std::string& name);

// The type that ONNX gives this number. Throws for one that cameo lacks.
DType dtype_from_number(int64_t number);

}  // namespace cameo::onnx
