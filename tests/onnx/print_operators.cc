// Prints docs/operator-table.md from the importer's own table.

#include "engine/compiler/onnx/operator_table.h"

int main() {  // NOLINT(bugprone-exception-escape)
  using namespace cameo::onnx;
  fmt::print(
      "# Supported operators\n\n"
      "Made by `build/bin/print_operators > docs/operator-table.md`. [operators.md](operators.md) has the limits.\n\n"
      "| Domain | Opsets | Group | Operators |\n"
      "|---|---|---|---|\n");
  for (const Family& family : families()) {
    std::string names;
    for (const Operator& op : family.operators) names += fmt::format("{}{}", names.empty() ? "" : ", ", op.name);
    const int64_t newest = newest_opset(family.domain);
    fmt::print("| {} | {} | {} | {} |\n", family.domain.empty() ? "ai.onnx" : family.domain,
               newest == 1 ? "1" : fmt::format("1 to {}", newest), family.title, names);
  }
}
