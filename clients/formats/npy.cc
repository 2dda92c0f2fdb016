#include "clients/formats/npy.h"

#include <rapidjson/encodings.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/stringbuffer.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "clients/formats/bad_input.h"

namespace cameo {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kHeaderAlignment = 64;

constexpr std::pair<std::string_view, DType> kTypeCodes[] = {
    {"b1", DType::kBool},   {"i1", DType::kInt8},    {"i2", DType::kInt16},   {"i4", DType::kInt32},
    {"i8", DType::kInt64},  {"u1", DType::kUint8},   {"u2", DType::kUint16},  {"u4", DType::kUint32},
    {"u8", DType::kUint64}, {"f2", DType::kFloat16}, {"f4", DType::kFloat32}, {"f8", DType::kFloat64},
};

// Says how one element is stored: as `units` units of `unit_bytes` bytes. A unit is a number, or one character of a
// string.
struct Element {
  DType dtype;
  size_t unit_bytes;
  size_t units = 1;
  bool big_endian = false;

  size_t bytes() const { return unit_bytes * units; }
};

Error damaged_header() { return bad_input("its .npy header is damaged; save the array again with numpy.save"); }

template <typename Integer>
Integer take_integer(std::string_view& text) {
  Integer value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc()) throw damaged_header();
  text.remove_prefix(end - text.begin());
  return value;
}

void skip(std::string_view& text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
}

// The header is a Python literal, such as {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
std::string_view text_after(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  if (colon == std::string_view::npos) throw damaged_header();
  header.remove_prefix(colon + 1);
  skip(header, " ");
  return header;
}

std::vector<int64_t> parse_shape(std::string_view text) {
  if (!text.starts_with('(')) throw damaged_header();
  std::vector<int64_t> shape;
  // Python 2 wrote an L after long integers.
  for (skip(text, "( "); !text.starts_with(')'); skip(text, "L, ")) shape.push_back(take_integer<int64_t>(text));
  return shape;
}

Element parse_element(std::string_view text) {
  if (text.starts_with('[')) throw bad_input("it holds records with named fields; save each field as a plain array");
  skip(text, "'\"");
  const std::string_view descr = text.substr(0, text.find_first_of("'\""));
  const bool big_endian = descr.starts_with('>');
  std::string_view code = descr;
  skip(code, "<>|=");

  if (code.starts_with('O')) {
    throw bad_input(
        "it holds pickled Python objects, which are unsafe to read; save a plain array, as from .astype(str) or "
        ".astype(numpy.float32)");
  }
  if (code.starts_with('U') || code.starts_with('S')) {
    std::string_view length = code.substr(1);
    return {DType::kString, code.starts_with('U') ? sizeof(char32_t) : 1, take_integer<uint32_t>(length), big_endian};
  }
  for (const auto& [known, dtype] : kTypeCodes) {
    if (code == known) return {dtype, size_of(dtype), 1, big_endian};
  }
  throw bad_input("its type, '{}', is not bool, an integer, float16, float32, float64 or text; save it as one of those",
                  descr);
}

std::string with_units_reversed(std::string_view data, size_t unit_bytes) {
  std::string swapped(data);
  for (auto unit = swapped.begin(); unit != swapped.end(); unit += unit_bytes) std::reverse(unit, unit + unit_bytes);
  return swapped;
}

// In Fortran order the first axis varies fastest.
std::string in_row_major_order(std::string_view data, const std::vector<int64_t>& shape, size_t element_bytes) {
  std::string ordered(data.size(), '\0');
  std::vector<int64_t> index(shape.size());
  for (size_t from = 0; from < data.size(); from += element_bytes) {
    int64_t to = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) to = to * shape[axis] + index[axis];
    data.copy(&ordered[to * element_bytes], element_bytes, from);
    for (size_t axis = 0; axis < shape.size() && ++index[axis] == shape[axis]; ++axis) index[axis] = 0;
  }
  return ordered;
}

std::string utf8_from_utf32(std::string_view bytes) {
  rapidjson::StringBuffer text;
  for (size_t at = 0; at < bytes.size(); at += sizeof(char32_t)) {
    char32_t character = 0;
    std::memcpy(&character, &bytes[at], sizeof character);
    if (character > U'\U0010FFFF') throw bad_input("it holds text that is not Unicode");
    rapidjson::UTF8<>::Encode(text, character);
  }
  return {text.GetString(), text.GetSize()};
}

std::optional<std::string> utf32_from_utf8(std::string_view text) {
  std::string bytes;
  for (rapidjson::MemoryStream stream(text.data(), text.size()); stream.Tell() < text.size();) {
    unsigned character = 0;
    if (!rapidjson::UTF8<>::Decode(stream, &character)) return std::nullopt;
    bytes.append(reinterpret_cast<const char*>(&character), sizeof(char32_t));
  }
  return bytes;
}

void read_elements(std::string_view data, const Element& element, Tensor& tensor) {
  if (element.dtype == DType::kString) {
    for (std::string& text : tensor.values<std::string>()) {
      const std::string_view padded = data.substr(0, element.bytes());
      text = element.unit_bytes == 1 ? std::string(padded) : utf8_from_utf32(padded);
      text.erase(text.find_last_not_of('\0') + 1);
      data.remove_prefix(element.bytes());
    }
  } else if (element.dtype == DType::kBool) {
    std::ranges::transform(data, tensor.values<bool>().begin(), [](char byte) { return byte != 0; });
  } else {
    data.copy(reinterpret_cast<char*>(tensor.data()), data.size());
  }
}

std::string preamble(std::string_view descr, const std::vector<int64_t>& shape) {
  std::string sizes;
  for (const int64_t size : shape) sizes += fmt::format("{},", size);
  std::string header = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}), }}", descr, sizes);

  constexpr size_t kBeforeHeader = kMagic.size() + 4;
  header.append(kHeaderAlignment - 1 - (kBeforeHeader + header.size()) % kHeaderAlignment, ' ') += '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(header.size()),
                                          static_cast<char>(header.size() >> 8)};
  return std::string(kMagic) + version_and_length + header;
}

// Saves the strings as NumPy's str type if all of them are UTF-8, and otherwise as its bytes type.
std::string serialize_strings(const Tensor& tensor) {
  const std::span<const std::string> texts = tensor.values<std::string>();
  std::vector<std::string> items;
  for (const std::string& text : texts) {
    if (text.ends_with('\0')) throw bad_input("NumPy drops the zero byte that ends a string; save to a folder instead");
    if (std::optional<std::string> wide = utf32_from_utf8(text)) items.push_back(std::move(*wide));
  }
  const bool unicode = items.size() == texts.size();
  if (!unicode) items.assign(texts.begin(), texts.end());

  size_t width = sizeof(char32_t);
  for (const std::string& item : items) width = std::max(width, item.size());
  std::string bytes =
      preamble(unicode ? fmt::format("<U{}", width / sizeof(char32_t)) : fmt::format("|S{}", width), tensor.shape());
  for (const std::string& item : items) bytes.append(item).append(width - item.size(), '\0');
  return bytes;
}

}  // namespace

Tensor parse_npy(std::string_view bytes) {
  if (bytes.empty()) throw bad_input("it is empty; save the array again with numpy.save");
  if (bytes.starts_with("PK")) throw bad_input("it is an archive from numpy.savez, not one array; name it .npz");
  if (!bytes.starts_with(kMagic)) throw bad_input("it is not in NumPy's format; save the array with numpy.save");

  const auto take = [&bytes, file_size = bytes.size()](size_t count) {
    if (count > bytes.size())
      throw bad_input("it is cut off within its header, after {} bytes; copy it again", file_size);
    return std::exchange(bytes, bytes.substr(count)).substr(0, count);
  };
  const int version = static_cast<unsigned char>(take(kMagic.size() + 2)[kMagic.size()]);
  if (version < 1 || version > 3) throw bad_input("it is in version {} of the .npy format; 1 to 3 are known", version);
  uint32_t header_bytes = 0;
  take(version == 1 ? 2 : 4).copy(reinterpret_cast<char*>(&header_bytes), sizeof header_bytes);
  const std::string_view header = take(header_bytes);

  const Element element = parse_element(text_after(header, "descr"));
  const std::vector<int64_t> shape = parse_shape(text_after(header, "shape"));
  const bool fortran_order = text_after(header, "fortran_order").starts_with("True");

  size_t data_bytes = 0;
  if (__builtin_mul_overflow(element_count(shape), element.bytes(), &data_bytes)) throw damaged_header();
  if (bytes.size() < data_bytes) {
    throw bad_input("it is cut off: {} {} takes {} bytes, but only {} follow the header; copy it again",
                    name_of(element.dtype), to_string(shape), data_bytes, bytes.size());
  }
  if (bytes.size() > data_bytes) {
    throw bad_input("{} {} takes {} bytes, but {} follow the header; save one array to a file, or use numpy.savez",
                    name_of(element.dtype), to_string(shape), data_bytes, bytes.size());
  }

  std::string rearranged;
  if (element.big_endian) bytes = rearranged = with_units_reversed(bytes, element.unit_bytes);
  if (fortran_order) bytes = rearranged = in_row_major_order(bytes, shape, element.bytes());
  Tensor tensor(element.dtype, shape);
  read_elements(bytes, element, tensor);
  return tensor;
}

std::string serialize_npy(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::kString) return serialize_strings(tensor);
  for (const auto& [code, known] : kTypeCodes) {
    if (dtype != known) continue;
    return preamble(fmt::format("<{}", code), tensor.shape())
        .append(reinterpret_cast<const char*>(tensor.data()), tensor.byte_size());
  }
  if (is_float(dtype)) return serialize_npy(tensor.cast(DType::kFloat32));
  return serialize_npy(tensor.cast(is_signed(dtype) ? DType::kInt8 : DType::kUint8));
}

}  // namespace cameo
