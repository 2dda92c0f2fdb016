#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "cameo/model.h"

// These convert between Python's values and the engine's. They need the interpreter's lock, and import NumPy on first
// use.
namespace cameo::python {

namespace nb = nanobind;

// Finds ports by their names. They must outlive it.
class PortIndex {
 public:
  explicit PortIndex(const std::vector<Port>& its_ports) : ports(its_ports) {
    for (size_t i = 0; i < ports.size(); ++i) numbers.emplace(ports[i].name, i);
  }

  const std::vector<Port>& ports;
  std::unordered_map<std::string_view, size_t> numbers;
};

// Holds a call's inputs. The tensors may borrow the memory of arrays, which live for as long as this does.
class Inputs {
 public:
  // Takes a mapping of names to values. A name that no port has is passed on, for the engine to refuse.
  Inputs(nb::handle feed, const PortIndex& index);

  std::vector<NamedTensor> tensors;

 private:
  Tensor convert(nb::handle value, DType dtype, std::span<const DType> contents);
  Tensor convert_map(nb::handle value, std::span<const DType> contents);
  Tensor borrow(nb::handle given);

  std::vector<nb::object> arrays_;
};

// Returns a value that shares no memory with the model, an input or another value. It takes the tensor's memory if
// nothing else holds that, and otherwise copies it.
nb::object to_python(Tensor tensor);

// Returns the dictionaries that a ZipMap output stands for.
nb::object to_dictionaries(const Tensor& scores, const Port& port);

// Throws for a zero byte, at which the system would cut the path short.
std::string path_from(const nb::bytes& encoded);

// Replaces bytes that are not UTF-8, which a file's notes and therefore an error may hold.
nb::str to_text(std::string_view bytes);

}  // namespace cameo::python
