#pragma once

#include <functional>
#include <string>
#include <vector>

#include "clients/cli/text/run_text.h"
#include "tasks/tables/table_reader.h"

namespace cameo::cli {

// Returns the path of the table that -i names, or an empty string. JSON is a table only if it holds records, and if the
// model's inputs, which `inputs` then returns, suit one. Throws if other flags do not go with a table.
std::string find_table(const InputOptions& options, const OutputOptions& outputs,
                       const std::function<std::vector<Port>()>& inputs);

// Streams the table through `call`, shows the progress, and prints or saves the rows. `ports` give the outputs' labels.
void run_table(const std::string& path, const tables::TableReader& reader, const CallTask& call,
               const std::vector<Port>& ports, const Parameters& parameters, const OutputOptions& options);

}  // namespace cameo::cli
