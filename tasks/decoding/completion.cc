#include "tasks/decoding/completion.h"

namespace cameo::tasks {

Usage& Usage::operator+=(const Usage& more) {
  prompt_tokens += more.prompt_tokens;
  cached_tokens += more.cached_tokens;
  completion_tokens += more.completion_tokens;
  return *this;
}

Completion& Completion::operator+=(const Completion& part) {
  usage += part.usage;
  finish_reason = part.finish_reason;
  text += part.text;
  scores.insert(scores.end(), part.scores.begin(), part.scores.end());
  tool_calls.insert(tool_calls.end(), part.tool_calls.begin(), part.tool_calls.end());
  return *this;
}

}  // namespace cameo::tasks
