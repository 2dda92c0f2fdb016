#include <optional>

#include "cameo/engine.h"
#include "cameo/task.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/inputs/inputs.h"
#include "clients/cli/reports/plan_page.h"
#include "clients/cli/reports/plan_report.h"
#include "clients/cli/terminal/progress.h"
#include "clients/cli/terminal/terminal.h"
#include "clients/formats/bad_input.h"
#include "clients/formats/file.h"
#include "tasks/support/port.h"

namespace cameo::cli {
namespace {

std::string_view domain_of(const OperatorCount& op) {
  return op.domain.empty() ? std::string_view("ai.onnx") : op.domain;
}

void print_ports(const std::string& heading, const std::vector<Port>& ports) {
  Table table({heading, "type", "shape", ""});
  for (const Port& port : ports) {
    const std::string labels = port.labels.empty() ? "" : fmt::format("{} labels", port.labels.size());
    table.add({port.name, describe_type(port), describe_shape(port), port.has_default ? "has a default" : labels});
  }
  print_line();
  table.print();
}

void print_info(const ModelInfo& info) {
  print_line(fmt::format("IR version {}, {} of weights{}", info.ir_version, describe_bytes(info.weight_bytes),
                         info.producer.empty() ? "" : ", made by " + info.producer));
  print_ports("input", info.inputs);
  print_ports("output", info.outputs);

  if (!info.metadata.empty()) {
    Table metadata({"metadata", ""});
    for (const auto& [key, value] : info.metadata) {
      const std::string start = fmt::format("{:.100}", value);
      metadata.add({key, start == value ? value : start + "..."});
    }
    print_line();
    metadata.print();
  }

  Table operators({"operator", ">count", "domain", ">opset", ""});
  for (const OperatorCount& op : info.operators) {
    operators.add({op.name, std::to_string(op.count), std::string(domain_of(op)), std::to_string(op.opset),
                   op.supported ? "" : "unsupported"});
  }
  print_line();
  operators.print();
}

void print_task(const TaskInfo& task) {
  std::string details = task.max_tokens > 0 ? fmt::format(", up to {} tokens", task.max_tokens) : "";
  for (const auto& [key, value] : task.details) details += fmt::format(", {} {}", key, value);
  print_line(fmt::format("\nTask: {}{}", task.name, details));
  print_ports("task input", task.inputs);
  print_ports("task output", task.outputs);
}

void write_ports(JsonBuilder& json, const std::vector<Port>& ports) {
  const auto write_extent = [&](const Extent& extent) {
    if (extent.size >= 0) return json.value(extent.size);
    extent.name.empty() ? json.null() : json.value(extent.name);
  };
  json.objects(ports, [&](const Port& port) {
    json.key("name").value(port.name);
    json.key("type").value(describe_type(port));
    if (port.shape) {
      json.key("shape").array([&] {
        for (const Extent& extent : *port.shape) write_extent(extent);
      });
    }
    if (port.has_default) json.key("has_default").value(true);
    if (!port.labels.empty()) json.key("labels").value(Tensor::of({std::ssize(port.labels)}, port.labels));
  });
}

void write_info(JsonBuilder& json, const ModelInfo& info) {
  json.key("producer").value(info.producer);
  json.key("ir_version").value(info.ir_version);
  json.key("weight_bytes").value(info.weight_bytes);
  write_ports(json.key("inputs"), info.inputs);
  write_ports(json.key("outputs"), info.outputs);
  json.key("metadata").object([&] {
    for (const auto& [key, value] : info.metadata) json.key(key).value(value);
  });
  json.key("operators").objects(info.operators, [&](const OperatorCount& op) {
    json.key("name").value(op.name);
    json.key("domain").value(domain_of(op));
    json.key("opset").value(op.opset);
    json.key("count").value(op.count);
    json.key("supported").value(op.supported);
  });
}

void write_task(JsonBuilder& json, const TaskInfo& task) {
  json.key("task").object([&] {
    json.key("name").value(task.name);
    json.key("max_tokens").value(task.max_tokens);
    for (const auto& [key, value] : task.details) json.key(key).value(value);
    write_ports(json.key("inputs"), task.inputs);
    write_ports(json.key("outputs"), task.outputs);
  });
}

}  // namespace

void inspect(const InspectOptions& options) {
  refuse_overwriting_input(options.page, options.load.path, options.inputs);
  const ModelInfo info = read_model_info(options.load.path);
  const TaskSetup setup = read_task(options.load.location, info);
  for (const std::string& warning : setup.warnings) print_to_stderr("warning", warning);
  std::optional<PlanReport> plan;
  if (options.plan) {
    Engine engine(options.load.threads);
    const Model model = load_model(engine, options.load);
    const auto shapes = gather_shapes(info, options.load.path, options.inputs);
    plan = within(describe_run(options.load.path, options.inputs), [&] { return model.plan(shapes); });
  }
  if (!options.page.empty()) {
    within(options.page, [&] { write_file(options.page, plan_page(options.load.path, *plan)); });
    if (!options.json) return;
  }

  if (options.json) {
    JsonBuilder json;
    json.object([&] {
      write_info(json, info);
      if (setup.task) write_task(json, setup.task->info());
      if (plan) write_plan(json, *plan);
    });
    return fmt::print("{}", json.text());
  }
  print_info(info);
  if (setup.task) print_task(setup.task->info());
  if (plan) {
    print_line();
    print_plan(*plan);
  }
}

}  // namespace cameo::cli
