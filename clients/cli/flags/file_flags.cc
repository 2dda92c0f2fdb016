#include "clients/cli/flags/file_flags.h"

#include "tasks/support/text.h"

namespace cameo::cli {

void add_file_flags(CLI::App& command, InputOptions& inputs, OutputOptions& outputs) {
  auto& parameters = inputs.text.parameters;
  // A shell turns -i *.jpg into one file after the flag, and many on their own.
  const auto add_sources = [&inputs](const std::vector<std::string>& paths) {
    inputs.sources.insert(inputs.sources.end(), paths.begin(), paths.end());
  };
  command.add_option_function<std::vector<std::string>>("FILES", add_sources, "More files, as after -i")->type_name("");

  const auto add_share = [&](const std::string& name, const std::string& help) {
    command
        .add_option_function<double>(
            "--" + name, [&parameters, name](double share) { parameters[name] = share; }, help)
        ->check(CLI::Range(0.0, 1.0))
        ->option_text("X")
        ->group("Finding objects");
  };
  add_share("threshold", "The score that a box must pass; default 0.5 for DETR, and 0.25 for YOLO");
  add_share("iou", "For YOLO, the overlap past which the worse of two boxes is dropped; default 0.7");
  command.add_option("--draw", outputs.drawings, "Save a copy of each photo, with its boxes, in a folder or as a file")
      ->option_text("PATH")
      ->group("Finding objects");

  const auto add_names = [&](const std::string& name, const std::string& help) {
    const auto set = [&parameters, name](const std::vector<std::string>& names) {
      parameters[name] = join(names, ",");
    };
    command.add_option_function<std::vector<std::string>>("--" + name, set, help)
        ->allow_extra_args(false)
        ->option_text("A,B")
        ->group("Tables");
  };
  add_names("keep", "Columns to copy into the result");
  add_names("columns", "The columns for the model, in its order; default: by its inputs' names, or all");
  const auto set_encoding = [&parameters](const std::string& name) { parameters["encoding"] = name; };
  command
      .add_option_function<std::string>("--encoding", set_encoding,
                                        "Such as windows-1252; default: as a byte-order mark says, or UTF-8")
      ->option_text("NAME")
      ->group("Tables");
  const auto set_mark = [&parameters](const std::string& mark) { parameters["decimal"] = mark; };
  command.add_option_function<std::string>("--decimal", set_mark, "The decimal mark, if the numbers do not show it")
      ->check(CLI::IsMember({"point", "comma"}))
      ->option_text("point|comma")
      ->group("Tables");
  const auto set_header = [&parameters](const std::string& answer) { parameters["header"] = answer == "yes"; };
  command
      .add_option_function<std::string>("--header", set_header,
                                        "Whether the first row names the columns, if that does not show")
      ->check(CLI::IsMember({"yes", "no"}))
      ->option_text("yes|no")
      ->group("Tables");
}

}  // namespace cameo::cli
