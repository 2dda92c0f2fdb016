#include "clients/cli/serve/triton_flags.h"

#include <CLI/CLI.hpp>

#include "clients/cli/terminal/terminal.h"

namespace cameo::cli {
namespace {

enum class Value { kNone, kBool, kText };

// A flag that takes a bool is refused only if that is true.
enum class Treatment { kIgnored, kRefused };

struct TritonFlag {
  const char* name;
  Value value;
  Treatment treatment;
  const char* advice;
};

using enum Value;
using enum Treatment;

constexpr const char* kCompletes = "a config is always completed from the model's file";
constexpr const char* kNoBackends = "ONNX models and ensembles are built in";
constexpr const char* kNoCache = "replies are not cached";
constexpr const char* kNoHeaders = "no model reads a request's parameters";
constexpr const char* kNoPools = "memory is taken as needed, within --memory-limit and --device-memory-limit";
constexpr const char* kNoRateLimit = "all models share the pool of --threads";
constexpr const char* kNoSageMaker = "there is no SageMaker endpoint; have clients call /v2 on --http-port";
constexpr const char* kNoTraces = "requests are not traced; --log-verbose logs each one";
constexpr const char* kNoVertex = "there is no Vertex AI endpoint; have clients call /v2 on --http-port";
constexpr const char* kSameMetrics = "the metrics are always the same ones, read at each scrape";
constexpr const char* kUseKeys = "restrict access with --api-key-file";

// These flags, those in serve.cc and --backend-config are all that Triton's src/command_line_parser.cc has.
constexpr TritonFlag kFlags[] = {
    {"--allow-cpu-metrics", kBool, kIgnored, kSameMetrics},
    {"--allow-gpu-metrics", kBool, kIgnored, kSameMetrics},
    {"--allow-sagemaker", kBool, kRefused, kNoSageMaker},
    {"--allow-vertex-ai", kBool, kRefused, kNoVertex},
    {"--backend-directory", kText, kIgnored, kNoBackends},
    {"--buffer-manager-thread-count", kText, kIgnored, "copies are made by the pool of --threads"},
    {"--cache-config", kText, kIgnored, kNoCache},
    {"--cache-directory", kText, kIgnored, kNoCache},
    {"--cuda-memory-pool-byte-size", kText, kIgnored, kNoPools},
    {"--cuda-virtual-address-size", kText, kIgnored, kNoPools},
    {"--disable-auto-complete-config", kNone, kIgnored, kCompletes},
    {"--enable-peer-access", kBool, kIgnored, "devices do not read each other's memory"},
    {"--grpc-header-forward-pattern", kText, kIgnored, kNoHeaders},
    {"--grpc-infer-allocation-pool-size", kText, kIgnored, kNoPools},
    {"--grpc-infer-response-compression-level", kText, kIgnored, "gRPC's replies are not compressed"},
    {"--grpc-max-response-pool-size", kText, kIgnored, kNoPools},
    {"--grpc-restricted-protocol", kText, kRefused, kUseKeys},
    {"--host-policy", kText, kIgnored, "choose the CPUs with taskset or numactl"},
    {"--http-header-forward-pattern", kText, kIgnored, kNoHeaders},
    {"--http-restricted-api", kText, kRefused, kUseKeys},
    {"--metrics-config", kText, kIgnored, kSameMetrics},
    {"--metrics-interval-ms", kText, kIgnored, kSameMetrics},
    {"--min-supported-compute-capability", kText, kIgnored, "choose the GPU with --device"},
    {"--model-load-gpu-limit", kText, kIgnored, kNoPools},
    {"--model-namespacing", kBool, kRefused, "give each model a name of its own, or each repository a server"},
    {"--pinned-memory-pool-byte-size", kText, kIgnored, kNoPools},
    {"--rate-limit", kText, kIgnored, kNoRateLimit},
    {"--rate-limit-resource", kText, kIgnored, kNoRateLimit},
    {"--repoagent-directory", kText, kIgnored, "a model that needs a repository agent does not load"},
    {"--response-cache-byte-size", kText, kIgnored, kNoCache},
    {"--sagemaker-port", kText, kIgnored, kNoSageMaker},
    {"--sagemaker-safe-port-range", kText, kIgnored, kNoSageMaker},
    {"--sagemaker-thread-count", kText, kIgnored, kNoSageMaker},
    {"--strict-model-config", kBool, kIgnored, kCompletes},
    {"--trace-config", kText, kIgnored, kNoTraces},
    {"--trace-count", kText, kIgnored, kNoTraces},
    {"--trace-file", kText, kIgnored, kNoTraces},
    {"--trace-level", kText, kIgnored, kNoTraces},
    {"--trace-log-frequency", kText, kIgnored, kNoTraces},
    {"--trace-rate", kText, kIgnored, kNoTraces},
    {"--vertex-ai-default-model", kText, kIgnored, kNoVertex},
    {"--vertex-ai-port", kText, kIgnored, kNoVertex},
    {"--vertex-ai-thread-count", kText, kIgnored, kNoVertex},
};

void warn(const std::string& name, const std::string& advice) {
  print_to_stderr("warning", name + " has no effect: " + advice);
}

// The message leaves out the value, which may be a secret.
void treat(const TritonFlag& flag, bool is_on) {
  if (flag.treatment == kIgnored) return warn(flag.name, flag.advice);
  if (is_on) throw CLI::ValidationError(flag.name, std::string("not supported: ") + flag.advice);
  warn(flag.name, "it is always off");
}

CLI::Option* add_flag(CLI::App& command, const TritonFlag& flag) {
  const auto on_bool = [&flag](bool is_on) { treat(flag, is_on); };
  const auto on_text = [&flag](const std::string&) { treat(flag, true); };
  if (flag.value == kNone) return command.add_flag_function(flag.name, on_bool);
  if (flag.value == kText) return command.add_option_function<std::string>(flag.name, on_text);
  return command.add_option_function<bool>(flag.name, on_bool)->expected(0, 1)->default_str("true");
}

// Handles one --backend-config [BACKEND,]SETTING=VALUE. Of the settings for ONNX models, only default-max-batch-size
// does more than tune their speed.
void treat_backend_setting(const std::string& text) {
  const size_t equals = text.find('='), comma = text.substr(0, equals).find(',');
  if (equals == std::string::npos) throw CLI::ValidationError("--backend-config", "expected [BACKEND,]SETTING=VALUE");
  const bool is_for_all = comma == std::string::npos;
  const std::string name = "--backend-config " + text.substr(0, equals);
  if (!is_for_all && !text.starts_with("onnxruntime,")) return warn(name, kNoBackends);
  if (!name.ends_with("default-max-batch-size")) return warn(name, "cameo is tuned with --threads and --device");
  if (text.substr(equals + 1) == "0") return warn(name, "it is always 0");
  throw CLI::ValidationError(name,
                             "not supported: a model with no max_batch_size takes any number of rows; leave this out, "
                             "or set max_batch_size in the model's config.pbtxt");
}

}  // namespace

void add_triton_flags(CLI::App& command) {
  CLI::App& hidden = *command.add_option_group("");  // A group with no name is hidden from the help.
  for (const TritonFlag& flag : kFlags) add_flag(hidden, flag);
  const auto treat_all = [](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) treat_backend_setting(text);
  };
  hidden.add_option_function<std::vector<std::string>>("--backend-config", treat_all)
      ->allow_extra_args(false)
      ->take_all();
}

}  // namespace cameo::cli
