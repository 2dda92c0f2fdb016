#include "engine/compiler/onnx/file/stored_tensor.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <utility>

#include "cameo/error.h"
#include "engine/compiler/onnx/file/wire.h"
#include "ops/tensors/convert.h"

namespace cameo::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "ONNX files are little-endian");

// A smaller tensor costs less to decode at once than to read from the file later.
constexpr int64_t kLargeBytes = 1024;

enum TensorField {
  kDims = 1,
  kDataType = 2,
  kFloatData = 4,
  kInt32Data = 5,
  kStringData = 6,
  kInt64Data = 7,
  kName = 8,
  kRawData = 9,
  kDoubleData = 10,
  kUint64Data = 11,
  kExternalData = 13,
  kDataLocation = 14,
};

// Turns the stored bytes at the front of `tensor` into its elements. Working backward leaves the unread ones intact.
void unpack(Tensor& tensor) {
  auto* bytes = reinterpret_cast<uint8_t*>(tensor.data());
  if (tensor.dtype() == DType::kBool) std::transform(bytes, bytes + tensor.size(), bytes, [](int x) { return x != 0; });
  const int bits = bits_of(tensor.dtype());
  if (bits >= 8) return;
  const int sign = is_integer(tensor.dtype()) && is_signed(tensor.dtype()) ? 1 << (bits - 1) : 0;
  for (int64_t i = tensor.size() - 1; i >= 0; --i) {
    const int64_t first = i * bits, last = first + bits - 1;
    const int code = (bytes[first / 8] | bytes[last / 8] << 8) >> first % 8 & ((1 << bits) - 1);
    bytes[i] = (code ^ sign) - sign;
  }
}

std::string pack(const Tensor& tensor) {
  const auto* bytes = reinterpret_cast<const char*>(tensor.data());
  const int bits = bits_of(tensor.dtype());
  if (bits >= 8) return {bytes, bytes + tensor.byte_size()};
  std::string packed((tensor.size() * bits + 7) / 8, '\0');
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const int64_t first = i * bits, last = first + bits - 1;
    const int code = (bytes[i] & ((1 << bits) - 1)) << first % 8;
    packed[first / 8] |= static_cast<char>(code);
    packed[last / 8] |= static_cast<char>(code >> 8);
  }
  return packed;
}

// A Payload collects the fields of a TensorProto that hold its elements, or say where they are.
class Payload {
 public:
  void read(int field, const Message& message) {
    switch (field) {
      case kInt32Data:
      case kInt64Data:
      case kUint64Data: return message.append_integers(integers_);
      case kStringData: return strings_.push_back(message.text());
      case kRawData: return read_bytes(message, 1);
      case kFloatData: return read_bytes(message, 4);
      case kDoubleData: return read_bytes(message, 8);
      case kExternalData: return read_external_entry(message.message());
      case kDataLocation: external_ = message.integer() == 1; break;
      default: break;
    }
  }

  void move_into(StoredTensor& tensor) {
    const int64_t count = element_count(tensor.shape);
    const auto require = [&](int64_t given, int64_t needed, const char* unit) {
      if (given == needed) return;
      throw Error(ErrorCode::kInvalidModel, fmt::format("it holds {} {}, but {} {} needs {}", given, unit,
                                                        name_of(tensor.dtype), to_string(tensor.shape), needed));
    };
    if (tensor.dtype == DType::kString) {
      require(std::ssize(strings_), count, "strings");
      tensor.elements = Tensor::of(tensor.shape, strings_);
    } else if (external_) {
      if (location_.empty()) throw Error(ErrorCode::kInvalidModel, "its data is external, but it names no file");
      if (length_ > 0) require(length_, tensor.stored_bytes(), "bytes of external data");
      tensor.location = std::move(location_);
      tensor.range = {nullptr, offset_, tensor.stored_bytes()};
    } else if (range_.file) {
      require(range_.size, tensor.stored_bytes(), "bytes");
      tensor.range = std::move(range_);
    } else if (!integers_.empty()) {
      // An entry holds one element's bits, or a packed byte of them for the 2- and 4-bit types.
      const bool packed = bits_of(tensor.dtype) <= 4;
      require(std::ssize(integers_), packed ? tensor.stored_bytes() : count, "values");
      tensor.elements = Tensor(tensor.dtype, tensor.shape);
      const size_t width = size_of(tensor.dtype);
      for (size_t i = 0; i < integers_.size(); ++i)
        std::memcpy(tensor.elements.data() + i * width, &integers_[i], width);
      if (packed || tensor.dtype == DType::kBool) unpack(tensor.elements);
    } else {
      require(std::ssize(bytes_), tensor.stored_bytes(), "bytes");
      tensor.elements = Tensor(tensor.dtype, tensor.shape);
      std::copy(bytes_.begin(), bytes_.end(), reinterpret_cast<char*>(tensor.elements.data()));
      unpack(tensor.elements);
    }
  }

 private:
  // A packed run of floats has the same bytes as raw data, so it too can stay in the file, unless more follows.
  void read_bytes(const Message& message, int width) {
    if (range_.file) {
      bytes_.resize(range_.size);
      std::exchange(range_.file, nullptr)->read(range_.offset, range_.size, bytes_.data());
    }
    if (bytes_.empty() && message.is_delimited() && message.range().file && message.range().size >= kLargeBytes) {
      range_ = message.range();
    } else {
      message.append_floats(width, bytes_);
    }
  }

  void read_external_entry(Message entry) {
    std::string key, value;
    while (const int field = entry.next()) {
      if (field <= 2) (field == 1 ? key : value) = entry.text();
    }
    if (key == "location") location_ = value;
    if (key != "offset" && key != "length") return;
    int64_t& number = key == "offset" ? offset_ : length_;
    const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), number);
    if (error != std::errc{} || end != value.data() + value.size() || number < 0) {
      throw Error(ErrorCode::kInvalidModel,
                  fmt::format("its external data has the {} '{}', which is not a valid number of bytes", key, value));
    }
  }

  std::vector<int64_t> integers_;
  std::vector<std::string> strings_;
  std::string bytes_;
  FileRange range_;
  bool external_ = false;
  std::string location_;
  int64_t offset_ = 0;
  int64_t length_ = 0;
};

Tensor densify(const StoredTensor& sparse) {
  const Tensor values = sparse.sparse_values->load();
  const Tensor indices = sparse.sparse_indices->load().cast(DType::kInt64);
  Tensor dense = Tensor::zeros(sparse.dtype, sparse.shape);
  // An index is one flat position, or one position for each axis.
  const std::vector<int64_t> limits = indices.rank() == 2 ? sparse.shape : std::vector{dense.size()};
  if (indices.size() != values.size() * std::ssize(limits) || !is_plain(sparse.dtype)) {
    throw Error(ErrorCode::kInvalidModel,
                fmt::format("sparse tensor '{}' has indices {} for {} {} values", sparse.name,
                            to_string(indices.shape()), values.size(), name_of(sparse.dtype)));
  }
  const size_t width = size_of(sparse.dtype);
  auto index = indices.values<int64_t>().begin();
  for (int64_t i = 0; i < values.size(); ++i) {
    int64_t flat = 0;
    for (const int64_t limit : limits) {
      if (*index < 0 || *index >= limit) {
        throw Error(ErrorCode::kInvalidModel,
                    fmt::format("sparse tensor '{}' has the index {}, outside [0, {})", sparse.name, *index, limit));
      }
      flat = flat * limit + *index++;
    }
    std::memcpy(dense.data() + flat * width, values.data() + i * width, width);
  }
  return dense;
}

}  // namespace

DType dtype_from_number(int64_t number) {
  if (number == 14 || number == 15) throw Error(ErrorCode::kUnsupported, "complex numbers are not supported");
  if (number <= 0 || number > static_cast<int>(DType::kFloat6E3M2)) {
    throw Error(number > 0 ? ErrorCode::kUnsupported : ErrorCode::kInvalidModel,
                fmt::format("the element type {} is unknown", number));
  }
  return static_cast<DType>(number);
}

int64_t StoredTensor::stored_bytes() const {
  const int64_t count = element_count(shape);
  return count / 8 * bits_of(dtype) + (count % 8 * bits_of(dtype) + 7) / 8;
}

Tensor StoredTensor::load() const {
  if (elements) return elements;
  if (sparse_values) return densify(*this);
  if (!range.file) {
    throw Error(ErrorCode::kUnsupported,
                fmt::format("tensor '{}' keeps its data in '{}', but only a model's tensors may "
                            "have external data",
                            name, location));
  }
  Tensor tensor(dtype, shape);
  range.file->read(range.offset, range.size, tensor.data());
  unpack(tensor);
  return tensor;
}

StoredTensor parse_tensor(Message message) {
  StoredTensor tensor;
  Payload payload;
  int64_t type = 0;
  while (const int field = message.next()) {
    switch (field) {
      case kDims: message.append_integers(tensor.shape); break;
      case kDataType: type = message.integer(); break;
      case kName: tensor.name = message.text(); break;
      default: payload.read(field, message);
    }
  }
  try {
    tensor.dtype = dtype_from_number(type);
    payload.move_into(tensor);
  } catch (const Error& error) {
    throw error.within(fmt::format("tensor '{}'", tensor.name));
  }
  return tensor;
}

StoredTensor parse_sparse_tensor(Message message) {
  StoredTensor tensor;
  while (const int field = message.next()) {
    if (field == 1) tensor.sparse_values = std::make_shared<StoredTensor>(parse_tensor(message.message()));
    if (field == 2) tensor.sparse_indices = std::make_shared<StoredTensor>(parse_tensor(message.message()));
    if (field == 3) message.append_integers(tensor.shape);
  }
  if (!tensor.sparse_values || !tensor.sparse_indices) {
    throw Error(ErrorCode::kInvalidModel, "a sparse tensor lacks its values or its indices");
  }
  tensor.name = tensor.sparse_values->name;
  tensor.dtype = tensor.sparse_values->dtype;
  return tensor;
}

std::string serialize_tensor(const Tensor& tensor, const std::string& name) {
  std::string message;
  for (const int64_t size : tensor.shape()) write_integer(message, kDims, size);
  write_integer(message, kDataType, static_cast<int>(tensor.dtype()));
  if (!name.empty()) write_bytes(message, kName, name);
  if (tensor.dtype() == DType::kString) {
    for (const std::string& text : tensor.values<std::string>()) write_bytes(message, kStringData, text);
  } else {
    write_bytes(message, kRawData, pack(tensor));
  }
  return message;
}

}  // namespace cameo::onnx
