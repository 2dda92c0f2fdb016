#pragma once

#include <string>
#include <vector>

#include "cameo/model.h"
#include "tasks/tables/row_writer.h"

namespace cameo::tables {

// Turns the outputs of the task "table" into the columns of its result. `keep` names the cells that it was to keep.
std::vector<Column> columns_of(const std::vector<NamedTensor>& answers, const std::vector<std::string>& keep);

}  // namespace cameo::tables
