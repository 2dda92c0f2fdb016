#pragma once

#include <stdexcept>
#include <string>

namespace cameo {

enum class ErrorCode {
  kInvalidInput,       // The request is at fault.
  kInvalidModel,       // The file is damaged, or breaks a rule of ONNX.
  kUnsupported,        // The model or request is valid, but cameo does not support it.
  kNotFound,           // There is no such file, model or version.
  kResourceExhausted,  // A limit on memory or size was passed.
  kUnavailable,        // The request cannot run now, but may work later.
  kCancelled,
  kDeadlineExceeded,
  kInternal,  // cameo itself is at fault.
};

// Every function of cameo throws this type. The message is for the user: it names the cause and, where one is known,
// the cure.
class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  ErrorCode code() const { return code_; }

  // Returns the same error, with the place where it happened at the start of its message.
  Error within(const std::string& place) const { return {code_, place + ": " + what()}; }

 private:
  ErrorCode code_;
};

}  // namespace cameo
