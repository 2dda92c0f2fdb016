#include "ops/resources/real_path.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "ops/fail.h"

namespace cameo {

namespace fs = std::filesystem;

fs::path real_path(const fs::path& path) {
  const int file = open(path.c_str(), O_PATH | O_CLOEXEC);
  if (file < 0 && errno != ENOENT && errno != ENOTDIR) {
    fail(ErrorCode::kUnavailable, "cannot read {}: {}", path.string(), std::strerror(errno));
  }
  if (file < 0) return path.has_relative_path() ? real_path(path.parent_path()) / path.filename() : path;
  std::error_code has_no_proc;
  const fs::path real = fs::read_symlink(fmt::format("/proc/self/fd/{}", file), has_no_proc);
  close(file);
  return has_no_proc ? fs::canonical(path) : real;
}

}  // namespace cameo
