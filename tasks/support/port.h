#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "cameo/error.h"
#include "cameo/model_info.h"

namespace cameo {

// Finds ports by name in constant time. The list must outlive it.
class PortIndex {
 public:
  explicit PortIndex(const std::vector<Port>& ports);

  // Returns the first port of that name, or null if there is none.
  const Port* find(std::string_view name) const;

  // Returns the port of that name, or else a port with no type. An unknown name is left for the model to refuse,
  // because its error suggests the nearest match.
  Port named(const std::string& name) const;

 private:
  std::unordered_map<std::string_view, const Port*> ports_;
};

// Returns the only input that has no default, which is where a value without a name goes. Returns null unless there is
// exactly one.
const Port* sole_input(const std::vector<Port>& ports);
Error unnamed_input(const std::vector<Port>& ports);

// Returns a port that describes what a sequence or an optional holds.
Port element_of(const Port& container);

// Returns text such as "float32" or "sequence of int64".
std::string describe_type(const Port& port);

// Returns text such as "[batch, 3, ?]".
std::string describe_shape(const Port& port);

// Lists the inputs that have no default, as in "'input_ids', 'attention_mask'".
std::string list_required(const std::vector<Port>& ports);

}  // namespace cameo
