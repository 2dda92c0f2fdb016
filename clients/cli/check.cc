#include <fmt/core.h>

#include <algorithm>

#include "cameo/engine.h"
#include "clients/cli/commands.h"
#include "clients/cli/terminal.h"
#include "clients/formats/json_writer.h"

namespace cameo::cli {
namespace {

struct Verdict {
  std::string model;
  std::string problem;  // empty if it will run

  bool ok() const { return problem.empty(); }
};

Verdict check_file(Engine& engine, const LoadOptions& options) {
  try {
    const Model model(engine, options.path, options.model);
    return {options.path};
  } catch (const Error& error) {
    return {options.path, error.what()};
  }
}

}  // namespace

bool check(const CheckOptions& options) {
  Engine engine(options.load.threads);
  const std::vector<Verdict> verdicts = {check_file(engine, options.load)};
  const bool ok = std::ranges::all_of(verdicts, &Verdict::ok);

  if (options.json) {
    JsonWriter json;
    json.object([&] {
      json.key("ok").value(ok);
      json.key("models").objects(verdicts, [&](const Verdict& verdict) {
        json.key("model").value(verdict.model);
        json.key("ok").value(verdict.ok());
        if (!verdict.ok()) json.key("problem").value(verdict.problem);
      });
    });
    fmt::print("{}", json.text());
  } else {
    for (const Verdict& verdict : verdicts) {
      print_line(verdict.ok() ? "will run: " + verdict.model : "will not run: " + verdict.problem);
    }
  }
  return ok;
}

}  // namespace cameo::cli
