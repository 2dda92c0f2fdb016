#include "values.h"

#define NPY_NO_DEPRECATED_API NPY_1_23_API_VERSION
#include <fmt/core.h>
#include <nanobind/stl/string.h>
#include <numpy/arrayobject.h>

#include <algorithm>
#include <cstring>

#include "call.h"

namespace cameo::python {
namespace {

constexpr std::pair<DType, int> kNumpyTypes[] = {
    {DType::kFloat32, NPY_FLOAT32}, {DType::kInt64, NPY_INT64},    {DType::kInt32, NPY_INT32},
    {DType::kFloat64, NPY_FLOAT64}, {DType::kBool, NPY_BOOL},      {DType::kUint8, NPY_UINT8},
    {DType::kFloat16, NPY_FLOAT16}, {DType::kInt8, NPY_INT8},      {DType::kInt16, NPY_INT16},
    {DType::kUint16, NPY_UINT16},   {DType::kUint32, NPY_UINT32},  {DType::kUint64, NPY_UINT64},
    {DType::kString, NPY_OBJECT},   {DType::kInt64, NPY_LONGLONG}, {DType::kUint64, NPY_ULONGLONG}};

[[noreturn]] void refuse(const std::string& message) { throw Error(ErrorCode::kInvalidInput, message); }

// Takes the result of a function of Python's C interface.
nb::object own(void* result) {
  if (!result) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(result));
}

void import_numpy() {
  if (unless_killed(PyArray_ImportNumPyAPI) < 0) throw nb::python_error();
}

PyArrayObject* as_array(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

std::string describe(nb::handle value) { return nb::str(value).c_str(); }
const char* type_of(nb::handle value) { return Py_TYPE(value.ptr())->tp_name; }

// Returns a new reference. The types that NumPy lacks come from ml_dtypes, under the names that the engine uses too.
PyArray_Descr* numpy_type(DType dtype) {
  for (const auto& [ours, theirs] : kNumpyTypes) {
    if (ours == dtype) return PyArray_DescrFromType(theirs);
  }
  const std::string name(name_of(dtype));
  const nb::object package = nb::steal(PyImport_ImportModule("ml_dtypes"));
  if (!package) {
    PyErr_Clear();
    throw Error(ErrorCode::kUnsupported, fmt::format("NumPy has no type {}; run `pip install ml_dtypes`", name));
  }
  return reinterpret_cast<PyArray_Descr*>(
      own(PyArray_DescrFromTypeObject(nb::getattr(package, name.c_str()).ptr())).release().ptr());
}

DType engine_type(nb::handle array) {
  for (const auto& [ours, theirs] : kNumpyTypes) {
    if (theirs == PyArray_TYPE(as_array(array))) return ours;
  }
  const auto kind = nb::cast<std::string>(array.attr("dtype").attr("kind"));
  if (kind == "U" || kind == "S" || kind == "T") return DType::kString;
  const std::string name = describe(unless_killed([&] { return nb::getattr(array.attr("dtype"), "name"); }));
  for (auto number = static_cast<uint8_t>(DType::kBfloat16); number < static_cast<uint8_t>(DType::kSequence);
       ++number) {
    if (name_of(static_cast<DType>(number)) == name) return static_cast<DType>(number);
  }
  refuse(fmt::format("cameo has no type for NumPy's {}", name));
}

// The engine gives each narrow integer a whole int8 or uint8, where ml_dtypes uses only the low bits.
DType stored_type(DType dtype) {
  if (dtype == DType::kInt4 || dtype == DType::kInt2) return DType::kInt8;
  return dtype == DType::kUint4 || dtype == DType::kUint2 ? DType::kUint8 : dtype;
}

// Returns a dense and aligned array in the machine's byte order, which is `value` itself if it is one already.
nb::object dense_array(nb::handle value, DType dtype) {
  constexpr int kFlags = NPY_ARRAY_IN_ARRAY | NPY_ARRAY_FORCECAST;
  return own(unless_killed([&] { return PyArray_FromAny(value.ptr(), numpy_type(dtype), 0, 0, kFlags, nullptr); }));
}

bool are_equal(nb::handle a, nb::handle b) {
  const nb::object same = own(unless_killed([&] { return PyObject_RichCompare(a.ptr(), b.ptr(), Py_EQ); }));
  const nb::object all = own(unless_killed([&] { return PyObject_CallMethod(same.ptr(), "all", nullptr); }));
  return PyObject_IsTrue(all.ptr()) == 1;
}

// An array keeps its own type. Lists and Python's numbers have none, so they take the model's if it can hold them.
nb::object array_for(nb::handle value, DType wanted) {
  if (PyArray_Check(value.ptr())) return nb::borrow(value);
  if (wanted == DType::kString) return dense_array(value, wanted);
  nb::object array = own(unless_killed([&] { return PyArray_FROM_O(value.ptr()); }));
  if (wanted == DType::kUndefined || nb::hasattr(value, "__array__")) return array;
  if (engine_type(array) == DType::kString) {
    refuse(fmt::format("it is a {} that does not hold numbers of type {}", type_of(value), name_of(wanted)));
  }
  // Python's integers are exact, and NumPy's guess at one type for them all may not be.
  nb::object typed = dense_array(wanted == DType::kInt64 || wanted == DType::kUint64 ? value : array, wanted);
  if (!is_float(wanted) && !are_equal(typed, array)) {
    refuse(fmt::format("it holds a number that {} cannot represent", name_of(wanted)));
  }
  return typed;
}

std::string string_of(nb::handle item) {
  if (PyBytes_Check(item.ptr()))
    return {PyBytes_AS_STRING(item.ptr()), static_cast<size_t>(PyBytes_GET_SIZE(item.ptr()))};
  // A column of a table has NaN or None where its text is missing, and ONNX Runtime spells those out.
  if (!PyUnicode_Check(item.ptr()) && !item.is_none() && !PyFloat_Check(item.ptr()) && !PyLong_Check(item.ptr()) &&
      !PyArray_IsScalar(item.ptr(), Generic)) {
    refuse(fmt::format("it holds a {} where a string should be", type_of(item)));
  }
  const nb::object text = PyUnicode_Check(item.ptr()) ? nb::borrow(item) : nb::str(item);
  Py_ssize_t size = 0;
  const char* bytes = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (!bytes) throw nb::python_error();
  return {bytes, static_cast<size_t>(size)};
}

Tensor container(DType dtype, std::vector<Tensor> elements) {
  Tensor result(dtype, {std::ssize(elements)});
  std::ranges::move(elements, result.values<Tensor>().begin());
  return result;
}

nb::object new_array(DType dtype, const std::vector<int64_t>& shape, void* data = nullptr) {
  return own(PyArray_NewFromDescr(&PyArray_Type, numpy_type(dtype), static_cast<int>(shape.size()), shape.data(),
                                  nullptr, data, data ? NPY_ARRAY_CARRAY : 0, nullptr));
}

nb::object string_array(const Tensor& tensor) {
  nb::object array = new_array(DType::kString, tensor.shape());
  auto** slot = static_cast<PyObject**>(PyArray_DATA(as_array(array)));
  for (const std::string& text : tensor.values<std::string>()) {
    PyObject* const item = own(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), nullptr)).release().ptr();
    Py_XDECREF(std::exchange(*slot++, item));
  }
  return array;
}

nb::object number_array(Tensor tensor) {
  // NumPy allocates a block this small faster than it can be handed one.
  constexpr size_t kLeastTaken = 1024;
  constexpr long kThisTensorAndItsOwnerHere = 2;
  const DType dtype = tensor.dtype(), stored = stored_type(dtype);
  nb::object array;
  if (tensor.byte_size() >= kLeastTaken && tensor.owner().use_count() == kThisTensorAndItsOwnerHere) {
    array = new_array(stored, tensor.shape(), tensor.data());
    nb::capsule owner(new Tensor(std::move(tensor)),
                      [](void* held) noexcept { DeleteIfSafe()(static_cast<Tensor*>(held)); });
    if (PyArray_SetBaseObject(as_array(array), owner.release().ptr()) < 0) throw nb::python_error();
  } else {
    array = new_array(stored, tensor.shape());
    std::copy_n(tensor.data(), tensor.byte_size(), static_cast<std::byte*>(PyArray_DATA(as_array(array))));
  }
  return stored == dtype ? array : dense_array(array, dtype);
}

nb::object dictionary(nb::handle keys, nb::handle values) {
  nb::dict entries;
  for (size_t i = 0, size = nb::len(keys); i < size; ++i) entries[keys[i]] = values[i];
  return entries;
}

nb::object list_of(Tensor tensor) { return to_python(std::move(tensor)).attr("tolist")(); }

}  // namespace

Inputs::Inputs(nb::handle feed, const PortIndex& index) {
  import_numpy();
  if (!PyDict_Check(feed.ptr()) && !nb::hasattr(feed, "keys")) {
    throw nb::type_error(fmt::format("the inputs must be a dict of names and values, not a {}", type_of(feed)).c_str());
  }
  // Another thread could change the caller's dictionary during a conversion.
  const nb::object items = own(unless_killed([&] { return PyMapping_Items(feed.ptr()); }));
  tensors.reserve(nb::len(items));
  std::vector<bool> is_given(index.ports.size());
  for (const nb::handle item : nb::borrow<nb::list>(items)) {
    const nb::object key = item[0], value = item[1];
    if (!PyUnicode_Check(key.ptr())) throw nb::type_error("the name of an input must be a string");
    NamedTensor& input = tensors.emplace_back(string_of(key));
    const auto number = index.numbers.find(input.name);
    if (number == index.numbers.end()) continue;
    const Port& port = index.ports[number->second];
    is_given[number->second] = true;
    try {
      if (value.is_none() && port.dtype != DType::kOptional) continue;
      input.tensor = unless_killed([&] { return convert(value, port.dtype, port.contents); });
    } catch (const Error& error) {
      throw error.within(fmt::format("input '{}'", input.name));
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_ValueError) && !error.matches(PyExc_OverflowError)) throw;
      refuse(fmt::format("input '{}': {}", input.name, describe(error.value())));
    }
  }
  for (size_t i = 0; i < is_given.size(); ++i) {
    const Port& port = index.ports[i];
    if (port.dtype == DType::kOptional && !is_given[i]) tensors.push_back({port.name, container(port.dtype, {})});
  }
}

Tensor Inputs::convert(nb::handle value, DType dtype, std::span<const DType> contents) {
  if (!is_container(dtype)) return borrow(array_for(value, dtype));
  if (dtype == DType::kMap) return convert_map(value, contents);
  const auto convert_element = [&](nb::handle element) {
    const DType wanted = contents.empty() ? DType::kUndefined : contents[0];
    Tensor tensor = convert(element, wanted, contents.subspan(contents.empty() ? 0 : 1));
    if (wanted != DType::kUndefined && tensor.dtype() != wanted) {
      refuse(
          fmt::format("it holds {}, but the model expects {}; convert it", name_of(tensor.dtype()), name_of(wanted)));
    }
    return tensor;
  };
  std::vector<Tensor> elements;
  if (dtype == DType::kOptional) {
    if (!value.is_none()) elements.push_back(convert_element(value));
  } else if (PyList_Check(value.ptr()) || PyTuple_Check(value.ptr())) {
    for (const nb::handle element : nb::tuple(value)) elements.push_back(convert_element(element));
  } else {
    refuse(fmt::format("it is a {}, but the model expects a sequence; give a list", type_of(value)));
  }
  return container(dtype, std::move(elements));
}

Tensor Inputs::convert_map(nb::handle value, std::span<const DType> contents) {
  if (!PyDict_Check(value.ptr())) refuse(fmt::format("it is a {}, but the model expects a dict", type_of(value)));
  if (contents.size() != 2) throw Error(ErrorCode::kUnsupported, "the values of a map must be numbers or strings");
  const Tensor keys = convert(own(PyDict_Keys(value.ptr())), contents[0], {});
  const Tensor values = convert(own(PyDict_Values(value.ptr())), contents[1], {});
  if (keys.rank() != 1 || values.shape() != keys.shape()) refuse("a map must hold one scalar for each of its keys");
  return container(DType::kMap, {keys, values});
}

Tensor Inputs::borrow(nb::handle given) {
  const DType dtype = engine_type(given);
  const nb::object& array = arrays_.emplace_back(dense_array(given, stored_type(dtype)));
  const npy_intp* const sizes = PyArray_DIMS(as_array(array));
  std::vector<int64_t> shape(sizes, sizes + PyArray_NDIM(as_array(array)));
  void* const data = PyArray_DATA(as_array(array));
  if (dtype == DType::kString) {
    Tensor strings(dtype, std::move(shape));
    auto** item = static_cast<PyObject**>(data);
    for (std::string& text : strings.values<std::string>()) text = string_of(*item++);
    return strings;
  }
  if (dtype == DType::kBool) {
    // NumPy takes any byte but 0 as true, and Pillow's two-colour images hold 255.
    const Tensor bytes = Tensor::wrap(DType::kUint8, shape, data, nullptr);
    if (std::ranges::any_of(bytes.values<uint8_t>(), [](uint8_t byte) { return byte > 1; })) return bytes.cast(dtype);
  }
  return Tensor::wrap(dtype, std::move(shape), data, nullptr);
}

nb::object to_python(Tensor tensor) {
  import_numpy();
  if (tensor.dtype() == DType::kString) return string_array(tensor);
  if (!is_container(tensor.dtype())) return number_array(std::move(tensor));
  // The container still holds each element, so they are all copied.
  const std::span<const Tensor> elements = std::as_const(tensor).values<Tensor>();
  if (tensor.dtype() == DType::kMap) return dictionary(list_of(elements[0]), list_of(elements[1]));
  if (tensor.dtype() == DType::kOptional) return elements.empty() ? nb::none() : to_python(elements[0]);
  nb::list values;
  for (const Tensor& element : elements) values.append(to_python(element));
  return values;
}

nb::object to_dictionaries(const Tensor& scores, const Port& port) {
  const int64_t count = std::ssize(port.labels);
  const nb::object keys = list_of(Tensor::of({count}, port.labels).cast(port.label_dtype));
  nb::list rows;
  for (const nb::handle row : list_of(scores.reshaped({scores.size() / count, count})))
    rows.append(dictionary(keys, row));
  return rows;
}

std::string path_from(const nb::bytes& encoded) {
  std::string path(encoded.c_str(), encoded.size());
  if (path.find('\0') != std::string::npos) refuse("a path cannot hold a zero byte");
  return path;
}

nb::str to_text(std::string_view bytes) {
  return nb::steal<nb::str>(own(PyUnicode_DecodeUTF8(bytes.data(), bytes.size(), "replace")).release());
}

}  // namespace cameo::python
