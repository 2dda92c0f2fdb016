#pragma once

#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tasks/decoding/completion.h"
#include "tasks/grammar/grammar.h"
#include "tasks/support/json_view.h"

namespace cameo::tasks {

// Says how a family of models writes a call: as JSON between these two texts.
struct ToolSyntax {
  // Tells the family from the source of its chat template. Returns null for one that cameo does not know.
  static const ToolSyntax* of(std::string_view source);

  std::string opening;
  std::string closing;
  bool is_bare = false;  // The opening is only the first character of the JSON.
};

// Holds what a chat request says about tools, and finds the calls in its replies.
class ToolUse {
 public:
  ToolUse() = default;

  // Reads `tools`, `tool_choice` and `parallel_tool_calls`. Throws if the model cannot do as they ask.
  ToolUse(JsonView request, const ToolSyntax* syntax);

  bool is_active() const { return syntax_ != nullptr; }

  // This is set if the reply must be a call.
  const std::shared_ptr<const Grammar>& grammar() const { return grammar_; }

  // Returns the text that starts a call, if there may be one.
  std::span<const std::string> markers() const { return {syntax_ ? &syntax_->opening : nullptr, size_t{is_active()}}; }
  bool may_follow_text() const { return !syntax_ || !syntax_->is_bare; }

  // `text` starts with the marker. Returns nothing unless it is well-formed calls to the request's tools.
  std::vector<ToolCall> calls_in(std::string_view text) const;

 private:
  void add_calls(std::string_view json, std::vector<ToolCall>& calls) const;

  const ToolSyntax* syntax_ = nullptr;
  std::set<std::string, std::less<>> names_;
  bool allows_several_ = true;
  std::shared_ptr<const Grammar> grammar_;
};

}  // namespace cameo::tasks
