#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cameo/error.h"
#include "cameo/model_info.h"

namespace cameo {

// Null if there is none.
const Port* find_port(const std::vector<Port>& ports, std::string_view name);

// The port of that name, or else one of no type. It is for the model to refuse a name, with its nearest match.
Port port_named(const std::vector<Port>& ports, const std::string& name);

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
