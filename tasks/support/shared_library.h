#pragma once

#include <dlfcn.h>

#include <string>

#include "ops/fail.h"

namespace cameo::tasks {

// Loads a library that only some commands need, so that the others start without it. It is never unloaded.
class SharedLibrary {
 public:
  // `need` is the error for a machine that lacks the library.
  SharedLibrary(const char* file, const char* need) : handle_(open(file)), need_(need) {}

  template <typename Function>
  Function* find(const char* name) const {
    void* const function = handle_ ? dlsym(handle_, name) : nullptr;
    if (!function) fail(ErrorCode::kUnsupported, "{}", need_);
    return reinterpret_cast<Function*>(function);
  }

 private:
  // The Python wheel brings its own copy, under a name that nothing else in the process will ask for.
  static void* open(const std::string& file) {
    void* const own = dlopen(("cameo-" + file).c_str(), RTLD_NOW);
    return own ? own : dlopen(file.c_str(), RTLD_NOW);
  }

  void* handle_;
  const char* need_;
};

}  // namespace cameo::tasks
