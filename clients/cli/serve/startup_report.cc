#include "clients/cli/serve/startup_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cstdio>

#include "clients/cli/terminal/terminal.h"
#include "clients/formats/json_builder.h"
#include "tasks/support/port.h"

namespace cameo::cli {
namespace {

using server::Endpoint;

// Returns the endpoint's address as a client on this machine would write it.
std::string address_of(const Endpoint& endpoint, std::string_view plain_scheme, std::string_view tls_scheme) {
  const std::string host = endpoint.host == "0.0.0.0" || endpoint.host == "::" ? "localhost" : endpoint.host;
  return fmt::format("{}{}:{}", endpoint.tls.certificate.empty() ? plain_scheme : tls_scheme,
                     host.find(':') == std::string::npos ? host : "[" + host + "]", endpoint.port);
}

std::string shell_word(const std::string& text) {
  const auto is_safe = [](unsigned char c) { return std::isalnum(c) || c == '_' || c == '-' || c == '.' || c == '/'; };
  if (std::ranges::all_of(text, is_safe)) return text;
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? "'\\''" : std::string(1, c);
  return word + "'";
}

bool takes_photos(const std::string& task) { return task == "image-classification" || task == "object-detection"; }

// Describes what the task takes, beside the graph's own inputs.
std::string describe_task(const std::string& task) {
  if (task.empty() || task == "table") return "";
  return fmt::format("{} for {}", takes_photos(task) ? "photos" : "text", task);
}

std::string sample_for(const std::string& task) {
  if (task.empty() || task == "table") return "--random";
  if (takes_photos(task)) return "-i photo.jpg";
  const char* const lead = task == "reranking"            ? "--query 'Who?' "
                           : task == "question-answering" ? "--question 'Who?' "
                                                          : "";
  return fmt::format("{}--text 'Ada lives in London.'", lead);
}

void print_startup_report_as_json(const server::StartupReport& report) {
  JsonBuilder json;
  const auto write_port = [&](std::string_view key, const Endpoint& endpoint) {
    if (endpoint.enabled) json.key(key).value(endpoint.port);
  };
  json.object([&] {
    write_port("grpc_port", report.options.grpc);
    write_port("http_port", report.options.http);
    write_port("metrics_port", report.options.metrics);
    json.key("models").objects(report.models, [&](const server::ServedModel& model) {
      json.key("name").value(model.name);
      json.key("version").value(model.version);
      if (!model.task.empty()) json.key("task").value(model.task);
    });
  });
  fmt::print("{}", json.text());
}

void print_startup_report_as_text(const server::StartupReport& report) {
  Table table({"model", ">version", "inputs"});
  for (const server::ServedModel& model : report.models) {
    std::string inputs = describe_task(model.task);
    for (const Port& port : model.inputs) {
      inputs +=
          fmt::format("{}{} {} {}", inputs.empty() ? "" : ", ", port.name, describe_type(port), describe_shape(port));
    }
    table.add({model.name, std::to_string(model.version), inputs});
  }
  report.models.empty() ? print_line("No model is loaded yet.") : table.print();
  print_line();

  const server::ServerOptions& options = report.options;
  const std::string grpc = address_of(options.grpc, "", "grpcs://");
  if (options.grpc.enabled) print_line("gRPC     " + grpc);
  if (options.http.enabled) print_line("HTTP     " + address_of(options.http, "http://", "https://") + "/v2");
  if (options.metrics.enabled)
    print_line("metrics  " + address_of(options.metrics, "http://", "https://") + "/metrics");
  if (options.grpc.enabled && !report.models.empty()) {
    const server::ServedModel& model = report.models.front();
    print_line(fmt::format("\nTry: cameo infer {} {} {}", grpc, shell_word(model.name), sample_for(model.task)));
  }
}

}  // namespace

void print_startup_report(const server::StartupReport& report, bool as_json) {
  if (as_json) {
    print_startup_report_as_json(report);
  } else if (!report.options.log.json) {
    // Containers put both streams in one log, so this text is left out when the log is JSON.
    print_startup_report_as_text(report);
  }
  std::fflush(stdout);
}

}  // namespace cameo::cli
