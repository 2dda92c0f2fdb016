#pragma once

#include <utility>

namespace cameo {

extern constinit thread_local bool this_thread_is_in_foreign_code;

// Marks a call into code that may not survive an exception, such as a plug-in, a driver or RE2. What that code
// allocates still counts against the memory limit, but it is never refused (see counted_new.cc).
class ForeignCode {
 public:
  ForeignCode() : outer_(std::exchange(this_thread_is_in_foreign_code, true)) {}
  ForeignCode(const ForeignCode&) = delete;
  ~ForeignCode() { this_thread_is_in_foreign_code = outer_; }

 private:
  bool outer_;
};

// Throws if foreign code has taken the process past the memory limit, and no spare memory makes up for it.
void check_memory_limit();

}  // namespace cameo
