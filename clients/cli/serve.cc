// The flags of `cameo serve`. Where Triton has one for the same thing, it has the same name here.

#include "clients/cli/serve.h"

#include <CLI/CLI.hpp>
#include <limits>

#include "clients/cli/engine_flags.h"
#include "clients/cli/offer.h"
#include "clients/cli/terminal.h"
#include "server/server.h"

namespace cameo::cli {
namespace {

using server::ControlMode;
using server::Endpoint;
using server::Seconds;

constexpr int kMost = std::numeric_limits<int>::max();
constexpr int kMostThreads = 256;

// Triton's flags that tune what cameo lacks. Those that would restrict access are not here, and so are errors.
constexpr const char* kIgnoredFlags[] = {
    "--allow-cpu-metrics",
    "--allow-gpu-metrics",
    "--backend-config",
    "--backend-directory",
    "--buffer-manager-thread-count",
    "--cache-config",
    "--cuda-memory-pool-byte-size",
    "--disable-auto-complete-config",
    "--grpc-http2-max-ping-strikes",
    "--grpc-http2-max-pings-without-data",
    "--grpc-http2-min-recv-ping-interval-without-data",
    "--grpc-infer-allocation-pool-size",
    "--grpc-infer-response-compression-level",
    "--grpc-keepalive-permit-without-calls",
    "--grpc-keepalive-time",
    "--grpc-keepalive-timeout",
    "--id",
    "--metrics-config",
    "--metrics-interval-ms",
    "--min-supported-compute-capability",
    "--pinned-memory-pool-byte-size",
    "--rate-limit",
    "--repoagent-directory",
    "--strict-model-config",
    "--trace-config",
};

// The options, and the flags that only together say what they are.
struct Flags {
  server::ServerOptions options;
  std::vector<std::string> repositories;
  std::string host = options.http.host;
  server::TlsFiles tls;
  server::TlsFiles grpc_tls;
  bool json = false;
  bool grpc_uses_tls = false;
  bool grpc_tls_is_mutual = false;
};

// Adds flags under one heading of the help.
class Section {
 public:
  Section(CLI::App& command, std::string heading) : command_(command), heading_(std::move(heading)) {}

  CLI::Option* text(const std::string& name, std::string& value, const std::string& kind, const std::string& help) {
    return command_.add_option(name, value, help)->option_text(kind)->group(heading_);
  }

  void list(const std::string& name, std::vector<std::string>& values, const std::string& kind,
            const std::string& help) {
    command_.add_option(name, values, help)->allow_extra_args(false)->option_text(kind)->group(heading_);
  }

  template <typename Integer>
  void number(const std::string& name, Integer& value, int least, int most, const std::string& help) {
    command_
        .add_option_function<int>(
            name, [&value](int given) { value = given; }, help)
        ->check(CLI::Range(least, most))
        ->option_text("N")
        ->group(heading_);
  }

  void seconds(const std::string& name, Seconds& value, const std::string& help, double least = 0.001) {
    command_
        .add_option_function<double>(
            name, [&value](double given) { value = Seconds(given); }, help)
        ->check(CLI::Range(least, 1e9))
        ->option_text("S")
        ->group(heading_);
  }

  void size(const std::string& name, size_t& value, const std::string& help) {
    command_.add_option(name, value, help)
        ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true))
        ->check(CLI::PositiveNumber)
        ->option_text("SIZE")
        ->group(heading_);
  }

  // As --name, --name=false or, as Triton also has it, --name false.
  void toggle(const std::string& name, bool& value, const std::string& help) {
    command_.add_option(name, value, help)
        ->expected(0, 1)
        ->default_str("true")
        ->option_text("[=BOOL]")
        ->group(heading_);
  }

  // As --name or --name=false, so that a path may follow it.
  void flag(const std::string& name, bool& value, const std::string& help) {
    command_.add_flag(name, value, help)->group(heading_);
  }

  template <typename T>
  void choice(const std::string& name, T& value, const std::map<std::string, T>& choices, const std::string& kind,
              const std::string& help) {
    const auto set = [&value, choices](const std::string& given) { value = choices.at(given); };
    command_.add_option_function<std::string>(name, set, help)
        ->check(CLI::IsMember(choices))
        ->option_text(kind)
        ->group(heading_);
  }

 private:
  CLI::App& command_;
  const std::string heading_;
};

void add_model_flags(Section section, Flags& flags) {
  server::RepositoryOptions& models = flags.options.repository;
  section.list("--model-repository,--model-store", flags.repositories, "PATH", "The same as a PATH");
  section.choice("--model-control-mode", models.mode,
                 {{"none", ControlMode::kNone}, {"explicit", ControlMode::kExplicit}, {"poll", ControlMode::kPoll}},
                 "MODE", "none: load all, once (the default); explicit: as clients ask; poll: follow the files");
  section.list("--load-model", models.startup_models, "NAME", "Load at the start, in explicit mode; * is all");
  section.seconds("--repository-poll-secs", models.poll_interval, "Default: 15");
  section.flag("--load-on-demand", models.load_on_demand, "Load on first use, and evict the least recently used");
  section.number("--model-load-thread-count", models.load_threads, 1, kMostThreads, "Loads at a time; default 4");
  section.toggle("--exit-on-error", flags.options.exit_on_error, "If a model fails at the start; default true");
  section.toggle("--strict-readiness", flags.options.strict_readiness, "Not ready while one has; default true");
}

void add_port_flags(Section section, Flags& flags) {
  section.text("--host", flags.host, "ADDRESS", "Default: 127.0.0.1; 0.0.0.0 opens the ports to the network");
  const auto add = [&](const std::string& name, Endpoint& endpoint) {
    endpoint.host.clear();
    section.number("--" + name + "-port", endpoint.port, 0, 65535, "Default: " + std::to_string(endpoint.port));
    section.text("--" + name + "-address", endpoint.host, "ADDRESS", "Default: as --host");
    section.toggle("--allow-" + name, endpoint.enabled, "Default: true");
  };
  add("http", flags.options.http);
  add("grpc", flags.options.grpc);
  add("metrics", flags.options.metrics);
  const std::string help = "Network threads; default: a quarter of --threads";
  section.number("--http-thread-count", flags.options.http.threads, 1, kMostThreads, help);
  section.number("--grpc-infer-thread-count", flags.options.grpc.threads, 1, kMostThreads, help);
}

void add_limit_flags(Section section, server::ServerOptions& options) {
  server::Limits& limits = options.limits;
  server::ModelDefaults& defaults = options.repository.defaults;
  section.size("--memory-limit", options.memory_limit, "As 2GiB; default: the container's, else the machine's");
  section.size("--http-max-input-size", limits.http_body_bytes, "A body, as sent and decompressed; default 64MiB");
  section.size("--grpc-max-input-size", limits.grpc_message_bytes, "A message; default 2GiB");
  section.number("--max-json-depth", limits.json_depth, 4, 1000, "Default: 100");
  section.number("--http-max-connections", limits.http_connections, 1, kMost, "Default: 4096");
  section.number("--max-queue-size", defaults.max_queue_size, 1, kMost, "Waiting for each model; default 1024");
  section.seconds("--client-timeout-secs", limits.client_timeout, "For a client that stalls; default 60");
  section.seconds("--sequence-idle-secs", defaults.sequence_idle, "Unless a config says; default 60");
  section.seconds("--exit-timeout-secs", options.exit_timeout, "For open requests after SIGTERM; default 30", 0);
}

void add_security_flags(Section section, Flags& flags) {
  CLI::Option* certificate = section.text("--tls-cert", flags.tls.certificate, "FILE", "Use TLS on every port");
  certificate->needs(section.text("--tls-key", flags.tls.key, "FILE", "Its private key")->needs(certificate));
  section.text("--tls-client-ca", flags.tls.client_authority, "FILE", "Require clients' certificates, signed by this")
      ->needs(certificate);
  section.text("--api-key-file", flags.options.key_file, "FILE", "Require one of these keys")->check(CLI::ExistingFile);
  section.toggle("--allow-client-shm", flags.options.allow_shared_memory, "Let clients register shared memory");
  section.flag("--allow-model-upload", flags.options.repository.allow_upload, "Let a load request carry files");
  section.toggle("--grpc-use-ssl", flags.grpc_uses_tls, "Use TLS on the gRPC port alone");
  section.toggle("--grpc-use-ssl-mutual", flags.grpc_tls_is_mutual, "Likewise, and require clients' certificates");
  section.text("--grpc-server-cert", flags.grpc_tls.certificate, "FILE", "For those two");
  section.text("--grpc-server-key", flags.grpc_tls.key, "FILE", "For those two");
  section.text("--grpc-root-cert", flags.grpc_tls.client_authority, "FILE", "For the second");
}

void add_log_flags(Section section, server::LogOptions& log) {
  section.choice("--log-format", log.json, {{"text", false}, {"json", true}, {"default", false}, {"ISO8601", false}},
                 "text|json", "Default: text");
  section.text("--log-file", log.file, "FILE", "Default: standard error");
  section.toggle("--log-verbose", log.verbose, "Also log the requests that succeed");
  section.toggle("--log-info", log.info, "Default: true");
  section.toggle("--log-warning", log.warning, "Default: true");
  section.toggle("--log-error", log.error, "Default: true");
}

void add_ignored_flags(CLI::App& command) {
  for (const std::string name : kIgnoredFlags) {
    const auto warn = [name](const std::vector<std::string>&) { print_to_stderr("warning", name + " has no effect"); };
    command.add_option_function<std::vector<std::string>>(name, warn)
        ->type_size(0, 1)
        ->allow_extra_args(false)
        ->group("");
  }
}

server::ServerOptions settle(Flags flags) {
  server::ServerOptions& options = flags.options;
  server::RepositoryOptions& models = options.repository;
  models.paths.insert(models.paths.end(), flags.repositories.begin(), flags.repositories.end());
  if (models.paths.empty()) throw CLI::RequiredError("A PATH to serve");
  // gRPC and protobuf count a message's bytes in an int.
  options.limits.grpc_message_bytes = std::min<size_t>(options.limits.grpc_message_bytes, kMost);
  if (!models.startup_models.empty() && models.mode != ControlMode::kExplicit && !models.load_on_demand) {
    throw CLI::ValidationError("--load-model", "needs --model-control-mode explicit or --load-on-demand");
  }
  for (Endpoint* endpoint : {&options.http, &options.grpc, &options.metrics}) {
    if (endpoint->host.empty()) endpoint->host = flags.host;
    endpoint->tls = flags.tls;
  }
  if (flags.grpc_uses_tls || flags.grpc_tls_is_mutual) {
    server::TlsFiles& tls = options.grpc.tls = flags.grpc_tls;
    if (tls.certificate.empty() || tls.key.empty())
      throw CLI::RequiredError("--grpc-server-cert with --grpc-server-key");
    if (flags.grpc_tls_is_mutual && tls.client_authority.empty()) throw CLI::RequiredError("--grpc-root-cert");
    if (!flags.grpc_tls_is_mutual) tls.client_authority.clear();
  }
  return options;
}

}  // namespace

void add_serve_command(CLI::App& app) {
  const auto flags = std::make_shared<Flags>();
  server::ServerOptions& options = flags->options;
  CLI::App& command = *app.add_subcommand("serve", "Serve models over gRPC and HTTP");
  command.footer("Example:\n  cameo serve model.onnx")->callback([flags] {
    server::serve(settle(*flags), [&](const server::Offer& offer) { print_offer(offer, flags->json); });
  });
  command.add_option("PATH", options.repository.paths, "An .onnx file, a folder of them, or a Triton model repository")
      ->type_name("");
  command.add_flag("--json", flags->json, "Once started, print the ports and models as JSON");
  add_engine_flags(command, options.threads, options.repository.defaults.engine);
  add_model_flags({command, "Models"}, *flags);
  add_port_flags({command, "Ports"}, *flags);
  add_limit_flags({command, "Limits"}, options);
  add_security_flags({command, "Security"}, *flags);
  add_log_flags({command, "Logs"}, options.log);
  add_ignored_flags(command);
}

}  // namespace cameo::cli
