#pragma once

#include <stdexcept>
#include <string>

namespace cameo {

enum class ErrorCode {
  kInvalidInput,       // the request is at fault
  kInvalidModel,       // the file is damaged, or breaks a rule of ONNX
  kUnsupported,        // valid, but beyond what cameo does
  kNotFound,           // no such file, model or version
  kResourceExhausted,  // past a limit of memory or size
  kUnavailable,        // not now: the same request may work later
  kCancelled,
  kDeadlineExceeded,
  kInternal,  // a fault of cameo's own
};

// What every function of cameo throws. The message is for the user: it names the cause and, where one is known, the
// cure.
class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  ErrorCode code() const { return code_; }

  // The same error, with the place where it happened put first.
  Error within(const std::string& place) const { return {code_, place + ": " + what()}; }

 private:
  ErrorCode code_;
};

}  // namespace cameo
