#pragma once

#include <string_view>
#include <vector>

#include "cameo/model.h"

namespace cameo {

// JSON has no types of its own, so values take those of their ports. A tensor is nested lists, or one value at rank 0;
// a sequence is a list; an optional is its value or null; a map is an object.

// Reads the value for `port`, alone or as that member of an object.
Tensor parse_json_input(std::string_view text, const Port& port);

// Reads an object with a member for each input. The value alone will do if just one port has no default.
std::vector<NamedTensor> parse_json_inputs(std::string_view text, const std::vector<Port>& ports);

}  // namespace cameo
