#include <unistd.h>

#include <iostream>

#include "cameo/engine.h"
#include "cameo/pipeline.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/terminal/progress.h"
#include "clients/cli/terminal/terminal.h"
#include "clients/formats/bad_input.h"
#include "clients/formats/json_builder.h"
#include "tasks/decoding/completion.h"
#include "tasks/support/text.h"

namespace cameo::cli {
namespace {

struct Message {
  std::string role;
  std::string content;
};

// Holds a model and what has been said to it.
class Conversation {
 public:
  Conversation(const LoadOptions& load, const GenerationOptions& options)
      : options_(options), engine_(load.threads), pipeline_([&] {
          const Progress progress("Loading");
          return Pipeline(engine_, load.location, load.model);
        }()) {
    for (const std::string& warning : pipeline_.warnings()) print_to_stderr("warning", warning);
    const TaskInfo& task = pipeline_.task().info();
    if (task.name != tasks::kGeneration) throw bad_input("{} is for {}, and generates no text", load.source, task.name);
    if (options.system) messages_.push_back({"system", *options.system});
  }

  bool can_chat() const { return pipeline_.task().info().details.at("chat") == "yes"; }

  // If this throws, the text is no part of the conversation.
  void say(const std::string& text) {
    std::vector<Message> longer = messages_;
    longer.push_back({"user", text});
    const std::string reply = print_reply([&](JsonBuilder& json) {
      json.key("messages").objects(longer, [&](const Message& message) {
        json.key("role").value(message.role);
        json.key("content").value(message.content);
      });
    });
    longer.push_back({"assistant", reply});
    messages_ = std::move(longer);
  }

  void complete(const std::string& text) const {
    print_reply([&](JsonBuilder& json) { json.key("prompt").value(text); });
  }

 private:
  std::string print_reply(const std::function<void(JsonBuilder&)>& write_prompt) const {
    JsonBuilder json;
    json.object([&] {
      write_prompt(json);
      if (options_.max_tokens) json.key("max_tokens").value(*options_.max_tokens);
      if (options_.temperature) json.key("temperature").value(*options_.temperature);
      if (options_.top_p) json.key("top_p").value(*options_.top_p);
      if (options_.seed) json.key("seed").value(*options_.seed);
      if (options_.stop.empty()) return;
      json.key("stop").array([&] {
        for (const std::string& stop : options_.stop) json.value(stop);
      });
    });
    const std::vector<NamedTensor> outputs = pipeline_.run({{"request", Tensor::of<std::string>({1}, {json.text()})}},
                                                           {}, [](size_t, std::string_view text) { print_now(text); });
    print_now("\n");
    return outputs[0].tensor.values<std::string>()[0];
  }

  const GenerationOptions& options_;
  Engine engine_;
  const Pipeline pipeline_;
  std::vector<Message> messages_;
};

void require_utf8(std::string_view text) {
  if (!is_utf8(text)) throw bad_input("the text is not UTF-8, at byte {}", utf8_length(text));
}

}  // namespace

void run_prompt(const RunOptions& options) {
  require_utf8(*options.prompt);
  Conversation conversation(options.load, options.generation);
  const bool is_chat = !options.is_raw && (conversation.can_chat() || options.generation.system);
  is_chat ? conversation.say(*options.prompt) : conversation.complete(*options.prompt);
}

void chat(const ChatOptions& options) {
  Conversation conversation(options.load, options.generation);
  if (!conversation.can_chat()) throw bad_input("{} has no chat template; try run --prompt", options.load.source);
  const bool is_typed = isatty(STDIN_FILENO) != 0;
  while (true) {
    if (is_typed) std::fputs("> ", stderr);
    std::string line;
    if (!std::getline(std::cin, line)) return;
    if (line.starts_with("\xEF\xBB\xBF")) line.erase(0, 3);
    try {
      require_utf8(line);
      if (!trimmed(line).empty()) conversation.say(std::string(trimmed(line)));
    } catch (const Error& error) {
      if (!is_typed) throw;
      print_to_stderr("error", error.what());
    }
  }
}

}  // namespace cameo::cli
