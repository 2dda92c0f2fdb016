// This file defines the subcommands and their flags, and sets the exit status.

#include <malloc.h>

#include <CLI/CLI.hpp>
#include <cerrno>
#include <charconv>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <system_error>

#include "cameo/engine.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/flags/engine_flags.h"
#include "clients/cli/flags/file_flags.h"
#include "clients/cli/flags/picture_flags.h"
#include "clients/cli/flags/text_flags.h"
#include "clients/cli/serve/serve.h"
#include "clients/cli/terminal/progress.h"
#include "clients/cli/terminal/terminal.h"

namespace cameo::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kBadUsage = 2;
constexpr double kMostSeconds = 86400;

// Adds a subcommand that calls `action`, and returns it with the options that its flags are to fill in.
template <typename Options>
std::pair<CLI::App&, Options&> add_command(CLI::App& app, const std::string& name, const std::string& description,
                                           const std::string& example, void (*action)(const Options&)) {
  const auto options = std::make_shared<Options>();
  CLI::App& command = *app.add_subcommand(name, description);
  command.footer("Example:\n  " + example)->callback([options, action] {
    // With a served model's name, the source is an address, which must not be taken for FOLDER:VARIANT.
    if constexpr (std::is_same_v<Options, BenchOptions>) {
      if (!options->remote.model.empty()) return action(*options);
    }
    if constexpr (requires { options->load; }) locate(options->load);
    action(*options);
  });
  return {command, *options};
}

void add_load_flags(CLI::App& command, LoadOptions& options) {
  command.add_option("MODEL", options.source, "An .onnx file, FOLDER[:VARIANT] or hf://ORG/NAME[@REVISION][:VARIANT]")
      ->required()
      ->type_name("");
  add_engine_flags(command, options.threads, options.model);
}

std::pair<std::string, int64_t> parse_dimension(std::string_view text) {
  const size_t equals = text.rfind('=');
  const std::string_view digits = text.substr(equals + 1);
  int64_t size = -1;
  const char* end = std::from_chars(digits.begin(), digits.end(), size).ptr;
  if (equals == std::string_view::npos || end != digits.end() || size < 0) {
    throw CLI::ValidationError("--dim", "expected NAME=SIZE, as in batch_size=4, but got " + std::string(text));
  }
  return {std::string(text.substr(0, equals)), size};
}

void add_shape_flags(CLI::App& command, InputOptions& options) {
  const auto set_dimensions = [&options](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) {
      const auto [name, size] = parse_dimension(text);
      options.dimensions[name] = size;
    }
  };
  command
      .add_option("-i,--input", options.sources,
                  "An input's file or value, all inputs in .npz, .json or a table, photos or sounds; repeatable")
      ->allow_extra_args(false)
      ->option_text("[NAME=]FILE");
  command
      .add_option_function<std::vector<std::string>>("--dim", set_dimensions,
                                                     "The size of a named dimension; default 1")
      ->allow_extra_args(false)
      ->option_text("NAME=N");
  command.add_option("--sample-rate", options.sample_rate, "The rate of the model's sound; default: as its files say")
      ->option_text("HZ");
  add_picture_flags(command, options.pictures);
}

void add_input_flags(CLI::App& command, InputOptions& options) {
  add_shape_flags(command, options);
  command.add_flag("--random", options.random, "Seeded values for the inputs that are not given");
}

void add_json_flag(CLI::App& command, bool& json) { command.add_flag("--json", json, "Print the result as JSON"); }

void add_output_flags(CLI::App& command, OutputOptions& options) {
  command
      .add_option("-o,--output", options.path,
                  "Save the outputs to .csv, .tsv, .json, .jsonl, .npy, .npz, .wav, .srt or a folder")
      ->option_text("FILE");
  command.add_option("--top", options.top, "Print the highest scores, with their labels")
      ->check(CLI::PositiveNumber)
      ->option_text("K");
  command.add_option("--labels", options.labels_file, "Labels, one on each line; default: those in the model")
      ->option_text("FILE");
  add_json_flag(command, options.json);
}

// Returns the flags that it has added.
std::vector<CLI::Option*> add_server_flags(CLI::App& command, RemoteOptions& options) {
  const auto add = [&](const std::string& name, auto& value, const std::string& kind, const std::string& help) {
    return command.add_option(name, value, help)->option_text(kind)->group("The server");
  };
  if (const char* key = std::getenv("CAMEO_API_KEY")) options.api_key = key;
  return {add("--model-version", options.version, "N", "Default: the server chooses"),
          add("--timeout", options.timeout_seconds, "S", "Seconds to wait for an answer; default 600")
              ->check(CLI::Range(0.0, kMostSeconds)),
          add("--api-key", options.api_key, "KEY", "Default: $CAMEO_API_KEY, which other users cannot see"),
          add("--tls-ca", options.authority_file, "FILE", "For grpcs://, whom to trust; default: as the system does"),
          add("--tls-cert", options.certificate_file, "FILE", "The client's certificate, for mutual TLS"),
          add("--tls-key", options.key_file, "FILE", "Its private key")};
}

void add_url(CLI::App& command, RemoteOptions& options) {
  command.add_option("URL", options.address, "The server's gRPC address: HOST:PORT, or for TLS grpcs://HOST:PORT")
      ->required()
      ->type_name("");
}

// Returns the flags that it has added.
std::vector<CLI::Option*> add_generation_flags(CLI::App& command, GenerationOptions& options) {
  const auto add = [&](const std::string& name, auto& value, const std::string& kind, const std::string& help) {
    return command.add_option(name, value, help)->option_text(kind)->allow_extra_args(false)->group("Generation");
  };
  return {add("--system", options.system, "TEXT", "A system message"),
          add("--max-tokens", options.max_tokens, "N", "The longest reply; default: as long as the context allows"),
          add("--temperature", options.temperature, "X", "0 takes the likeliest token; default: the model's own"),
          add("--top-p", options.top_p, "X", "Draw only from the likeliest tokens that have this share"),
          add("--seed", options.seed, "N", "Makes a drawn reply repeatable"),
          add("--stop", options.stop, "TEXT", "End the reply before this text; repeatable")};
}

void add_prompt_flags(CLI::App& command, RunOptions& options) {
  const std::vector<CLI::Option*> for_other_work =
      command.get_options([&](const CLI::Option* flag) { return flag != command.get_help_ptr(); });
  CLI::Option* prompt = command.add_option("--prompt", options.prompt, "Print a language model's reply as it is made")
                            ->option_text("TEXT")
                            ->group("Generation");
  for (CLI::Option* flag : for_other_work) prompt->excludes(flag);
  for (CLI::Option* flag : add_generation_flags(command, options.generation)) flag->needs(prompt);
  command.add_flag("--raw", options.is_raw, "Continue the prompt as it is, without the chat template")
      ->needs(prompt)
      ->excludes("--system")
      ->group("Generation");
}

void add_run_command(CLI::App& app) {
  auto [command, options] = add_command(app, "run", "Run a model once",
                                        "cameo run model.onnx -i image=cat.npy -o out.npz\n"
                                        "  cameo run hf://Xenova/all-MiniLM-L6-v2 -i texts.txt -o vectors.npy\n"
                                        "  cameo run yolo11n.onnx -i photos/ -o boxes.csv --draw marked/\n"
                                        "  cameo run whisper/ -i talk.mp3 -o talk.srt\n"
                                        "  cameo run model.onnx -i rows.csv -o scores.csv --keep id",
                                        run);
  add_input_flags(command, options.inputs);
  add_text_flags(command, options.inputs.text);
  add_output_flags(command, options.outputs);
  add_prompt_flags(command, options);
  add_load_flags(command, options.load);
  add_file_flags(command, options.inputs, options.outputs);
  for (const char* flag : {"FILES", "--draw", "--threshold", "--iou", "--keep", "--columns", "--decimal", "--header"}) {
    command.get_option(flag)->excludes("--prompt");
  }
}

void add_chat_command(CLI::App& app) {
  auto [command, options] = add_command(app, "chat", "Talk to a language model, a line at a time",
                                        "cameo chat smollm2/ --system 'Be brief.'", chat);
  add_generation_flags(command, options.generation);
  add_load_flags(command, options.load);
}

void add_bench_command(CLI::App& app) {
  auto [command, options] = add_command<BenchOptions>(
      app, "bench", "Time a model, here or on a server",
      "cameo bench model.onnx --random --dim sequence_length=128 --profile\n"
      "  cameo bench localhost:8001 resnet -i cat.npy --concurrency 8",
      [](const BenchOptions& given) { given.remote.model.empty() ? bench(given) : bench_server(given); });
  add_input_flags(command, options.inputs);
  command.add_option("--seconds", options.seconds, "How long to time it for; default 3")
      ->check(CLI::Range(0.0, kMostSeconds))
      ->option_text("S");
  CLI::Option* profile =
      command.add_flag("--profile", options.profile, "Also each step's time, kernel and share of the machine's limit");
  command.add_option("--trace", options.trace, "Save the profile for Perfetto")
      ->needs(profile)
      ->option_text("FILE.json");
  add_json_flag(command, options.json);
  add_load_flags(command, options.load);

  CLI::Option* name =
      command.add_option("NAME", options.remote.model, "A served model; MODEL is then the server's URL");
  name->type_name("")->excludes("--profile", "--threads", "--device", "--precision", "--no-optimize", "--plugin",
                                "--simd", "--device-memory-limit");
  for (CLI::Option* flag : add_server_flags(command, options.remote)) flag->needs(name);
  command.add_option("--concurrency", options.concurrency, "Requests at a time; default 1")
      ->check(CLI::Range(1, 1024))
      ->needs(name)
      ->option_text("N")
      ->group("The server");
}

void add_check_command(CLI::App& app) {
  auto [command, options] = add_command<CheckOptions>(app, "check", "Say whether a model will run, and if not, why",
                                                      "cameo check model.onnx", [](const CheckOptions& given) {
                                                        if (!check(given)) throw CLI::RuntimeError(kFailure);
                                                      });
  add_config_name_flag(command, options.config_name);
  add_json_flag(command, options.json);
  add_load_flags(command, options.load);
}

void add_inspect_command(CLI::App& app) {
  auto [command, options] = add_command(app, "inspect", "Show a model's inputs, outputs and operators",
                                        "cameo inspect model.onnx --plan --dim batch_size=8", inspect);
  CLI::Option* plan = command.add_flag("--plan", options.plan, "Also the steps, their executors and the memory plan");
  command.add_option("-o,--output", options.page, "Draw the plan on a page")->needs(plan)->option_text("FILE.html");
  add_shape_flags(command, options.inputs);
  add_json_flag(command, options.json);
  add_load_flags(command, options.load);
  for (const char* flag : {"--input", "--dim", "--device", "--precision", "--no-optimize", "--resize", "--filter",
                           "--normalize", "--mean", "--channels", "--sample-rate"}) {
    command.get_option(flag)->needs(plan);
  }
}

void add_infer_command(CLI::App& app) {
  auto [command, options] = add_command(app, "infer", "Run a model once on a server, over gRPC",
                                        "cameo infer localhost:8001 resnet -i cat.npy -o out.npz", infer);
  add_url(command, options.remote);
  command.add_option("MODEL", options.remote.model, "The model's name there")->required()->type_name("");
  add_input_flags(command, options.inputs);
  add_text_flags(command, options.inputs.text);
  add_output_flags(command, options.outputs);
  add_file_flags(command, options.inputs, options.outputs);
  add_server_flags(command, options.remote);
}

void add_compare_command(CLI::App& app) {
  auto [command, options] = add_command<CompareOptions>(
      app, "compare", "Compare a model's outputs with a server's, saved ones or the reference's",
      "cameo compare models/resnet/1/model.onnx localhost:8001 -i cat.npy\n"
      "  cameo compare model.onnx expected.npz -i inputs.npz\n"
      "  cameo compare model.onnx --random --precision bf16",
      [](const CompareOptions& given) {
        if (!compare(given)) throw CLI::RuntimeError(kFailure);
      });
  add_input_flags(command, options.inputs);
  command.add_option("--tolerance", options.tolerance, "As a share of each output's largest value; default 0.001")
      ->check(CLI::NonNegativeNumber)
      ->option_text("X");
  add_json_flag(command, options.json);
  add_load_flags(command, options.load);
  CLI::Option* other =
      command
          .add_option("OTHER", options.remote.address,
                      "A server's URL, or saved outputs; default: the reference, to find the node that differs")
          ->type_name("");
  command.add_option("NAME", options.remote.model, "The model's name on the server; default: from its path")
      ->type_name("");
  for (CLI::Option* flag : add_server_flags(command, options.remote)) flag->needs(other);
}

int parse_and_run(int argc, char** argv) {
  CLI::App app("Runs ONNX models, here or as a server.", "cameo");
  app.set_version_flag("--version", "cameo " + std::string(version()));
  app.require_subcommand(0, 1);
  add_run_command(app);
  add_chat_command(app);
  add_bench_command(app);
  add_check_command(app);
  add_inspect_command(app);
  add_serve_command(app);
  add_infer_command(app);
  add_compare_command(app);

  try {
    app.parse(argc, argv);
  } catch (const CLI::RuntimeError& error) {
    return error.get_exit_code();
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadUsage;
  }
  if (!app.get_subcommands().empty()) return 0;
  std::fputs(app.help().c_str(), stderr);
  return kBadUsage;
}

}  // namespace
}  // namespace cameo::cli

int main(int argc, char** argv) {
  using cameo::cli::print_to_stderr;

  // A closed pipe or a file past its size limit is an error to report, not a reason to die.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // With its adaptive defaults, malloc gives a run's outputs back to the system, and the next run must fault them in
  // again. The server later sets thresholds of its own.
  mallopt(M_MMAP_THRESHOLD, 16 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
  try {
    const int status = cameo::cli::parse_and_run(argc, argv);
    if (std::fflush(stdout) != 0) throw std::system_error(errno, std::generic_category(), "cannot print the result");
    return status;
  } catch (const std::bad_alloc&) {
    print_to_stderr("error", "out of memory");
  } catch (const std::system_error& error) {
    if (error.code() == std::errc::broken_pipe) return 0;  // The reader, such as `head`, has all that it wants.
    print_to_stderr("error", error.what());
  } catch (const std::exception& error) {
    print_to_stderr("error", error.what());
  }
  return cameo::cli::kFailure;
}
