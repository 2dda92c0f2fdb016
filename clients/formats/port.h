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

  // The port of that name, or else one of no type. It is for the model to refuse a name, with its nearest match.
  Port named(const std::string& name) const;

 private:
  std::unordered_map<std::string_view, const Port*> ports_;
};

// The input that a value without a name is for: the only one that has no default. Null if there is no such one.
const Port* sole_input(const std::vector<Port>& ports);
Error unnamed_input(const std::vector<Port>& ports);

// What a sequence or an optional holds.
Port element_of(const Port& container);

// "float32", "sequence of int64"
std::string describe_type(const Port& port);

// "[batch, 3, ?]"
std::string describe_shape(const Port& port);

// "'input_ids', 'attention_mask'", without those that have a default
std::string list_required(const std::vector<Port>& ports);

}  // namespace cameo
