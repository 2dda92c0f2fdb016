#pragma once

#include <dlfcn.h>

#include "ops/fail.h"

namespace cameo::tasks {

// Loads a library that only some commands need, so that the others start without it. It is never unloaded.
class SharedLibrary {
 public:
  // `need` is the error for a machine that lacks the library.
  SharedLibrary(const char* file, const char* need) : handle_(dlopen(file, RTLD_NOW)), need_(need) {}

  template <typename Function>
  Function* find(const char* name) const {
    void* const function = handle_ ? dlsym(handle_, name) : nullptr;
    if (!function) fail(ErrorCode::kUnsupported, "{}", need_);
    return reinterpret_cast<Function*>(function);
  }

 private:
  void* handle_;
  const char* need_;
};

}  // namespace cameo::tasks
