#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cameo::tasks {

inline constexpr std::string_view kGeneration = "text-generation";  // This is the task's name.

struct Usage {
  Usage& operator+=(const Usage& more);

  int64_t prompt_tokens = 0;  // Of the replies to one prompt, only the first counts it.
  int64_t cached_tokens = 0;
  int64_t completion_tokens = 0;
};

struct ScoredToken {
  std::string bytes;  // These need not be whole characters.
  float logprob = 0;
};

struct TokenScores {
  ScoredToken chosen;
  std::vector<ScoredToken> likeliest;
};

struct ToolCall {
  std::string name;
  std::string arguments;  // This is JSON.
};

// A Completion is one reply, or the part that a step adds to it. A reply is the sum of its parts.
struct Completion {
  Completion& operator+=(const Completion& part);

  size_t index = 0;  // This numbers the replies to a request.
  Usage usage;
  std::string_view finish_reason;  // The last part has "stop", "length" or "tool_calls" here.
  std::string text;
  std::vector<TokenScores> scores;
  std::vector<ToolCall> tool_calls;
};

}  // namespace cameo::tasks
