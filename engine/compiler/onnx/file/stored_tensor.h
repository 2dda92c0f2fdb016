#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cameo/tensor.h"
#include "engine/compiler/onnx/file/file.h"

namespace cameo::onnx {

class Message;

// A StoredTensor is a tensor as a file holds it. Large ones stay in the file until they are loaded.
struct StoredTensor {
  std::string name;
  DType dtype = DType::kUndefined;
  std::vector<int64_t> shape;

  // The elements are in one of these three places.
  Tensor elements;
  FileRange range;
  std::shared_ptr<StoredTensor> sparse_values, sparse_indices;

  // For external data, this is the name of the data file. `range` has no file until that file has been found.
  std::string location;

  // Returns the size of the elements in a file, where types narrower than a byte are packed.
  int64_t stored_bytes() const;

  Tensor load() const;
};

StoredTensor parse_tensor(Message message);
StoredTensor parse_sparse_tensor(Message message);
std::string serialize_tensor(const Tensor& tensor, const std::string& name);

// Returns the type that has this number in ONNX. Throws if cameo does not support the type.
DType dtype_from_number(int64_t number);

}  // namespace cameo::onnx
