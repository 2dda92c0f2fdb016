#pragma once

#include <string>
#include <string_view>

#include "cameo/model_info.h"
#include "cameo/tensor.h"

namespace cameo {

// These functions read and write ONNX's .pb files. Such a file holds a serialized TensorProto, or the SequenceProto,
// OptionalProto or MapProto that `port` calls for.

// Returns the name that is stored in the message, which may be empty.
std::string onnx_value_name(std::string_view bytes, const Port& port);
Tensor parse_onnx_value(std::string_view bytes, const Port& port);
std::string serialize_onnx_value(const Tensor& value, const Port& port);

}  // namespace cameo
