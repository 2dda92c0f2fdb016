#pragma once

#include <span>
#include <string>
#include <string_view>

#include "tasks/chat/tools.h"
#include "tasks/decoding/completion.h"

namespace cameo::tasks {

// Lets text through until one of some markers comes. It holds back whatever may be the start of one.
class Gate {
 public:
  explicit Gate(std::span<const std::string> markers) : markers_(markers) {}

  // Returns the text that is now known to come before any marker.
  std::string pass(std::string_view text);

  // Returns the text that has not passed. Once the gate has closed, that starts with the marker.
  const std::string& held() const { return held_; }
  bool is_closed() const { return is_closed_; }

 private:
  const std::span<const std::string> markers_;
  std::string held_;
  bool is_closed_ = false;
};

// Turns the bytes of a reply into what its client gets: whole characters, up to any stop string, and tool calls apart.
class ReplyText {
 public:
  ReplyText(std::span<const std::string> stop_strings, const ToolUse& tools)
      : tools_(tools), until_stop_(stop_strings), until_call_(tools.markers()) {}

  void add(std::string_view bytes, Completion& part);
  bool has_stopped() const { return until_stop_.is_closed(); }

  // Adds whatever was held back, and the reason why the reply has ended.
  void finish(bool was_cut_short, Completion& part);

 private:
  void add_text(std::string_view text, Completion& part);

  const ToolUse& tools_;
  std::string unfinished_character_;
  Gate until_stop_;
  Gate until_call_;
  bool has_text_ = false;
};

}  // namespace cameo::tasks
