#include "clients/cli/inputs/invented_inputs.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "clients/formats/bad_input.h"
#include "tasks/support/port.h"

namespace cameo::cli {
namespace {

// Exporters name a dimension by its formula, as in "past_sequence_length + 1".
std::vector<std::string_view> terms_of(std::string_view formula) {
  constexpr std::string_view kPlus = " + ";
  std::vector<std::string_view> terms;
  for (size_t plus = 0; (plus = formula.find(kPlus)) != std::string_view::npos;) {
    terms.push_back(formula.substr(0, plus));
    formula.remove_prefix(plus + kPlus.size());
  }
  terms.push_back(formula);
  return terms;
}

void require_dimension(const std::vector<Port>& ports, const std::string& name) {
  std::set<std::string_view> known;
  for (const Port& port : ports) {
    if (!port.shape) continue;
    for (const Extent& extent : *port.shape) {
      if (extent.size >= 0 || extent.name.empty()) continue;
      known.insert(extent.name);
      for (const std::string_view term : terms_of(extent.name)) known.insert(term);
    }
  }
  if (known.contains(name)) return;
  std::string list;
  for (const std::string_view other : known) list += fmt::format("{}'{}'", list.empty() ? "" : ", ", other);
  throw bad_input("--dim: no input has a dimension named '{}'; the names are {}", name, list.empty() ? "none" : list);
}

// Returns whether an input that is still to be made up has this dimension.
bool is_needed(const std::string& name, const std::vector<Port>& ports, const std::vector<NamedTensor>& given) {
  const auto has_it = [&](const Extent& extent) {
    return extent.name == name || std::ranges::count(terms_of(extent.name), name) > 0;
  };
  return std::ranges::any_of(ports, [&](const Port& port) {
    return !port.has_default && port.shape && std::ranges::any_of(*port.shape, has_it) &&
           std::ranges::count(given, port.name, &NamedTensor::name) == 0;
  });
}

}  // namespace

InputInventor::InputInventor(const std::vector<Port>& ports, const std::vector<NamedTensor>& given,
                             const std::map<std::string, int64_t>& dimensions)
    : sizes_(dimensions.begin(), dimensions.end()) {
  for (const auto& [name, size] : dimensions) require_dimension(ports, name);
  const PortIndex index(ports);
  for (const auto& [name, tensor] : given) {
    const Port* port = index.find(name);
    if (!port || is_container(port->dtype) || !port->shape || port->shape->size() != tensor.rank()) continue;
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      const std::string& label = (*port->shape)[axis].name;
      if (label.empty()) continue;
      const int64_t own = tensor.shape()[axis], size = sizes_.emplace(label, own).first->second;
      if (size == own || !dimensions.contains(label) || is_needed(label, ports, given)) continue;
      throw bad_input("--dim {}={} cannot be honoured, since input '{}' has {} there", label, size, name, own);
    }
  }
}

int64_t InputInventor::size_named(std::string_view name) const {
  if (const auto known = sizes_.find(name); known != sizes_.end()) return known->second;
  const std::vector<std::string_view> terms = terms_of(name);
  if (terms.size() == 1) {
    int32_t number = 0;
    const auto [end, error] = std::from_chars(name.begin(), name.end(), number);
    return error == std::errc() && end == name.end() ? number : 1;
  }
  uint64_t sum = 0;
  for (const std::string_view term : terms) sum += size_named(term);
  return static_cast<int64_t>(sum);
}

std::vector<int64_t> InputInventor::shape_for(const Port& port) const {
  if (!port.shape) throw bad_input("the model leaves even the rank of input '{}' open; give it with -i", port.name);
  std::vector<int64_t> shape;
  for (const Extent& extent : *port.shape) shape.push_back(extent.size >= 0 ? extent.size : size_named(extent.name));
  return shape;
}

Tensor InputInventor::value_for(const Port& port) {
  if (port.dtype == DType::kMap)
    throw bad_input("input '{}' is a map, which cannot be made up; give it with -i", port.name);
  if (is_container(port.dtype)) {
    Tensor container(port.dtype, {1});
    container.values<Tensor>()[0] = value_for(element_of(port));
    return container;
  }
  // The standard's distributions differ from library to library, but its generators do not.
  Tensor tensor =
      within(fmt::format("input '{}'", port.name), [&] { return Tensor(DType::kFloat32, shape_for(port)); });
  const bool fractions = is_float(port.dtype);
  for (float& value : tensor.values<float>()) value = fractions ? (generator_() >> 8) * 0x1p-24F : generator_() % 2;
  return tensor.cast(port.dtype);
}

}  // namespace cameo::cli
