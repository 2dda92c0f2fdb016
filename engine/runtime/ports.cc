#include "engine/runtime/ports.h"

#include <algorithm>
#include <numeric>

#include "ops/fail.h"

namespace cameo {
namespace {

// Names come from clients, so they are cut short. That bounds both a message and the search for a similar name.
constexpr size_t kLongestShown = 200;
constexpr size_t kMostListed = 12;

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 0; i < a.size(); ++i) {
    size_t diagonal = std::exchange(row[0], i + 1);
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t best = std::min({row[j] + 1, row[j + 1] + 1, diagonal + (a[i] != b[j])});
      diagonal = std::exchange(row[j + 1], best);
    }
  }
  return row.back();
}

std::string list_names(const std::vector<const Port*>& ports) {
  std::string text;
  for (size_t i = 0; i < std::min(ports.size(), kMostListed); ++i) text += (i > 0 ? ", '" : "'") + ports[i]->name + "'";
  return ports.size() > kMostListed ? fmt::format("{} and {} more", text, ports.size() - kMostListed) : text;
}

[[noreturn]] void unknown_name(std::string_view name, const std::vector<Port>& ports, const char* kind) {
  name = name.substr(0, kLongestShown);
  if (ports.empty()) fail(ErrorCode::kInvalidInput, "the model has no {} '{}'; it has none at all", kind, name);
  std::vector<const Port*> all;
  all.reserve(ports.size());
  for (const Port& port : ports) all.push_back(&port);
  const auto distance = [&](const Port* port) {
    return edit_distance(name, std::string_view(port->name).substr(0, kLongestShown));
  };
  const Port* nearest =
      *std::min_element(all.begin(), all.end(), [&](auto* a, auto* b) { return distance(a) < distance(b); });
  fail(ErrorCode::kInvalidInput, "the model has no {} '{}'; did you mean '{}'? Its {}s are {}", kind, name,
       nearest->name, kind, list_names(all));
}

bool fits(Ints shape, const std::vector<Extent>& declared) {
  return std::equal(shape.begin(), shape.end(), declared.begin(), declared.end(),
                    [](int64_t size, const Extent& extent) { return extent.size < 0 || extent.size == size; });
}

std::string to_string(const std::vector<Extent>& declared) {
  std::string text;
  for (const Extent& extent : declared) {
    text += text.empty() ? "" : ", ";
    text += extent.size >= 0 ? std::to_string(extent.size) : extent.name.empty() ? "?" : extent.name;
  }
  return "[" + text + "]";
}

std::string cure_for(std::vector<int64_t> shape, const std::vector<Extent>& declared) {
  const bool lacks_batch = shape.size() + 1 == declared.size();
  if (lacks_batch) shape.insert(shape.begin(), 1);
  std::string batch = lacks_batch ? "; add a batch axis in front" : "";
  if (fits(shape, declared)) return batch;
  if (shape.size() < 3) return "";
  std::vector<int64_t> first = shape, last = shape;
  std::rotate(first.begin() + 1, first.end() - 1, first.end());
  std::rotate(last.begin() + 1, last.begin() + 2, last.end());
  if (fits(first, declared)) return batch + "; it looks channels-last, so transpose it to put the channels first";
  if (fits(last, declared)) return batch + "; it looks channels-first, so transpose it to put the channels last";
  return "";
}

void check_input(const Tensor& tensor, const Port& port) {
  if (port.dtype != DType::kUndefined && tensor.dtype() != port.dtype) {
    fail(ErrorCode::kInvalidInput, "input '{}' has type {}, but the model expects {}; convert it", port.name,
         name_of(tensor.dtype()), name_of(port.dtype));
  }
  if (!is_container(port.dtype) && port.shape && !fits(tensor.shape(), *port.shape)) {
    fail(ErrorCode::kInvalidInput, "input '{}' has shape {}, but the model expects {}{}", port.name,
         cameo::to_string(Ints(tensor.shape())), to_string(*port.shape), cure_for(tensor.shape(), *port.shape));
  }
}

}  // namespace

Ports::Ports(ModelInfo info) : info_(std::move(info)) {
  for (int i = 0; i < info_.inputs.size(); ++i) inputs_.emplace(info_.inputs[i].name, i);
  for (int i = 0; i < info_.outputs.size(); ++i) outputs_.emplace(info_.outputs[i].name, i);
}

int Ports::input_index(const std::string& name) const {
  const auto found = inputs_.find(name);
  if (found == inputs_.end()) unknown_name(name, info_.inputs, "input");
  return found->second;
}

int Ports::output_index(const std::string& name) const {
  const auto found = outputs_.find(name);
  if (found == outputs_.end()) unknown_name(name, info_.outputs, "output");
  return found->second;
}

std::vector<Parameter> Ports::parameters() const {
  Symbols symbols;
  std::unordered_map<std::string, Dim> named;
  const auto size_for = [&](const Extent& extent) -> Dim {
    if (extent.size >= 0) return extent.size;
    return extent.name.empty() ? any_size() : named.try_emplace(extent.name, symbols.input()).first->second;
  };
  std::vector<Parameter> parameters;
  for (const Port& port : info_.inputs) {
    Type& type = parameters.emplace_back().type;
    if (port.has_default) continue;
    if (is_container(port.dtype)) {
      type = {port.dtype, {any_size()}};
      if (!port.contents.empty())
        type.element_dtype = port.dtype == DType::kMap ? port.contents.back() : port.contents[0];
      if (port.contents.size() == 1 && port.shape) type.element_rank = static_cast<int>(port.shape->size());
    } else if (port.shape && port.dtype != DType::kUndefined) {
      type.dtype = port.dtype;
      for (const Extent& extent : *port.shape) type.shape.push_back(size_for(extent));
    } else {
      type = Type::unranked(port.dtype);
    }
  }
  return parameters;
}

void Ports::match(const std::vector<NamedTensor>& given, std::span<const Tensor*> slots) const {
  for (const auto& [name, tensor] : given) {
    const Tensor*& slot = slots[input_index(name)];
    if (slot) fail(ErrorCode::kInvalidInput, "input '{}' is given twice", name);
    if (tensor) slot = &tensor;
  }
}

void Ports::check(std::span<const Tensor* const> slots) const {
  std::vector<const Port*> missing;
  for (size_t i = 0; i < slots.size(); ++i) {
    if (slots[i]) check_input(*slots[i], info_.inputs[i]);
    if (!slots[i] && !info_.inputs[i].has_default) missing.push_back(&info_.inputs[i]);
  }
  if (!missing.empty()) {
    fail(ErrorCode::kInvalidInput, "missing input{} {}", missing.size() > 1 ? "s" : "", list_names(missing));
  }
}

}  // namespace cameo
