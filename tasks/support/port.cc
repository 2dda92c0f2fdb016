#include "tasks/support/port.h"

#include <algorithm>

#include "tasks/support/errors.h"

namespace cameo {

PortIndex::PortIndex(const std::vector<Port>& ports) {
  for (const Port& port : ports) ports_.emplace(port.name, &port);
}

const Port* PortIndex::find(std::string_view name) const {
  const auto found = ports_.find(name);
  return found == ports_.end() ? nullptr : found->second;
}

Port PortIndex::named(const std::string& name) const {
  const Port* port = find(name);
  return port ? *port : Port{.name = name};
}

const Port* sole_input(const std::vector<Port>& ports) {
  if (std::ranges::count(ports, false, &Port::has_default) != 1) return nullptr;
  return &*std::ranges::find(ports, false, &Port::has_default);
}

Error unnamed_input(const std::vector<Port>& ports) {
  return {ErrorCode::kInvalidInput,
          "it does not say which input it is for; write -i NAME=FILE, where the model's inputs are " +
              list_required(ports)};
}

Port element_of(const Port& container) {
  if (container.contents.empty()) return {.name = container.name};
  return {.name = container.name,
          .dtype = container.contents.front(),
          .contents = {container.contents.begin() + 1, container.contents.end()},
          .shape = container.shape};
}

std::string describe_type(const Port& port) {
  if (port.contents.empty()) return std::string(name_of(port.dtype));
  const Port element = element_of(port);
  if (port.dtype == DType::kSequence) return "sequence of " + describe_type(element);
  if (port.dtype == DType::kOptional) return "optional " + describe_type(element);
  return fmt::format("map from {} to {}", name_of(element.dtype), describe_type(element_of(element)));
}

std::string describe_shape(const Port& port) {
  if (!port.shape) return "any shape";
  std::string text;
  for (const auto& [size, name] : *port.shape) {
    if (!text.empty()) text += ", ";
    text += size >= 0 ? std::to_string(size) : name.empty() ? "?" : name;
  }
  return "[" + text + "]";
}

std::string list_required(const std::vector<Port>& ports) {
  std::string text;
  for (const Port& port : ports) {
    if (!port.has_default) text += fmt::format("{}'{}'", text.empty() ? "" : ", ", port.name);
  }
  return text.empty() ? "none" : text;
}

}  // namespace cameo
