#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "cameo/tensor.h"
#include "server/http/json.h"

namespace cameo::server {

// Reads an array, flat or nested, that JsonBody has found well formed. Throws for a value that the type cannot hold.
Tensor read_json_data(std::string_view array, DType dtype, std::vector<int64_t> shape);

// Returns the most bytes that write_json_data can write between its brackets.
size_t json_data_bound(const Tensor& tensor);

// Writes a flat array. Throws for strings that are not UTF-8.
void write_json_data(const Tensor& tensor, JsonWriter& writer);

}  // namespace cameo::server
