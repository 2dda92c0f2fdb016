#include "clients/cli/flags/text_flags.h"

#include <absl/strings/numbers.h>

#include <algorithm>

#include "tasks/support/text.h"

namespace cameo::cli {
namespace {

// A task ignores a parameter that it does not know, as the inference protocol demands. Here it is more likely a slip.
const std::vector<std::string> kParameters = {"aggregation_strategy",
                                              "align_to_words",
                                              "dimensions",
                                              "doc_stride",
                                              "function_to_apply",
                                              "handle_impossible_answer",
                                              "ignore_labels",
                                              "iou",
                                              "language",
                                              "max_answer_len",
                                              "max_seq_len",
                                              "max_tokens",
                                              "max_tokens_per_doc",
                                              "normalize",
                                              "num_beams",
                                              "prompt",
                                              "prompt_name",
                                              "raw_scores",
                                              "return_timestamps",
                                              "stride",
                                              "task",
                                              "temperature",
                                              "threshold",
                                              "top_k",
                                              "truncate",
                                              "truncation_direction"};

void add_parameter(const std::string& argument, TextOptions& options) {
  const size_t equals = argument.find('=');
  if (equals == std::string::npos || std::ranges::count(kParameters, argument.substr(0, equals)) == 0) {
    throw CLI::ValidationError("-p", "expected NAME=VALUE, where NAME is one of " + join(kParameters));
  }
  const std::string value = argument.substr(equals + 1);
  auto& parameter = options.parameters[argument.substr(0, equals)];
  parameter = value;
  if (argument.starts_with("prompt=")) return;  // This is text even if it looks like a number.
  if (value == "true" || value == "false") parameter = value == "true";
  if (double number = 0; value.find('.') != std::string::npos && absl::SimpleAtod(value, &number)) parameter = number;
  if (const std::optional<int64_t> count = parse_count(value)) parameter = *count;
}

}  // namespace

void add_text_flags(CLI::App& command, TextOptions& options) {
  const auto add = [&](const std::string& flag, const std::string& kind, const std::string& help,
                       const std::function<void(const std::string&)>& take) {
    command.add_option_function<std::string>(flag, take, help)->trigger_on_parse()->option_text(kind)->group("Text");
  };
  const auto add_input = [&](const std::string& flag, const std::string& input, const std::string& help) {
    add(flag, "TEXT", help, [&options, input](const std::string& text) { options.texts[input].push_back(text); });
  };
  add_input("--text", "text", "A text for the model's task; repeatable. -i reads them from .txt or .jsonl");
  add_input("--text-pair", "text_pair", "For a classifier of pairs, the second text");
  add_input("--query", "query", "For a reranker, what the texts should answer");
  add_input("--question", "question", "For question answering, what to look for in the texts");
  command
      .add_flag_callback(
          "--truncate", [&options] { options.parameters["truncate"] = true; },
          "Cut a text that is longer than the model takes, rather than refuse it")
      ->group("Text");
  add("-p,--parameter", "NAME=VALUE", "A setting of the task, such as prompt_name=query; repeatable",
      [&options](const std::string& argument) { add_parameter(argument, options); });
}

}  // namespace cameo::cli
