#include "engine/compiler/onnx/file/file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "cameo/error.h"
#include "ops/resources/stop.h"

namespace cameo::onnx {
namespace {

Error system_error() {
  const std::string message = std::generic_category().message(errno);
  if (errno == ENOENT) return {ErrorCode::kNotFound, message};
  const bool may_pass = errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == EIO || errno == ESTALE;
  return {may_pass ? ErrorCode::kUnavailable : ErrorCode::kInvalidModel, message};
}

int64_t modified_ns(const struct stat& status) {
  return status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
}

struct Descriptor {
  int number;
  ~Descriptor() {
    if (number >= 0) close(number);
  }
};

}  // namespace

File::File(const std::string& path) : path_(path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || access(path.c_str(), R_OK) != 0) throw system_error();
  if (!S_ISREG(status.st_mode)) throw Error(ErrorCode::kInvalidModel, "it is not a regular file");
  inode_ = status.st_ino;
  size_ = status.st_size;
  modified_ns_ = modified_ns(status);
}

void File::read(int64_t offset, int64_t size, void* target) const {
  if (contents_) {
    return for_each_piece(0, size, [&](int64_t first, int64_t last) {
      std::copy_n(contents_->data() + offset + first, last - first, static_cast<std::byte*>(target) + first);
    });
  }
  const Descriptor descriptor{open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  if (descriptor.number < 0) throw system_error().within(path_);
  int64_t done = 0;
  while (done < size) {
    constexpr int64_t kLongestRead = 16 << 20;  // This takes a few milliseconds, after which the load can be stopped.
    const int64_t wanted = std::min(size - done, kLongestRead);
    checkpoint(wanted);
    const ssize_t count = pread(descriptor.number, static_cast<char*>(target) + done, wanted, offset + done);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) throw system_error().within(path_);
    done += std::max<ssize_t>(count, 0);
  }
  struct stat status {};
  if (done < size || fstat(descriptor.number, &status) != 0 || status.st_ino != inode_ || status.st_size != size_ ||
      modified_ns(status) != modified_ns_) {
    throw Error(ErrorCode::kUnavailable,
                fmt::format("{} changed while it was being loaded; load it again once it is complete", path_));
  }
}

std::string File::head() const {
  std::string bytes(std::min<int64_t>(size_, 512), '\0');
  read(0, std::ssize(bytes), bytes.data());
  return bytes;
}

}  // namespace cameo::onnx
