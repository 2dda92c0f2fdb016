#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

namespace cameo::onnx {

// A File reads a regular file, and checks that it has not changed since it was first seen. It holds no descriptor,
// since a model may have a file for each of thousands of tensors. It is never mapped, since people copy new files over
// those in use.
class File {
 public:
  // Throws unless `path` is a regular file. The error does not name the file, so the caller must.
  explicit File(const std::string& path);

  // Reads from the caller's memory instead, which must outlive every read.
  explicit File(std::span<const std::byte> contents) : contents_(contents), size_(std::ssize(contents)) {}

  int64_t size() const { return size_; }

  // Throws if the file has changed since this object was made.
  void read(int64_t offset, int64_t size, void* target) const;

  // Returns the first bytes of the file, which are enough to recognize its format.
  std::string head() const;

 private:
  std::optional<std::span<const std::byte>> contents_;
  std::string path_;
  uint64_t inode_ = 0;
  int64_t size_ = 0;
  int64_t modified_ns_ = 0;
};

struct FileRange {
  std::shared_ptr<const File> file;
  int64_t offset = 0;
  int64_t size = 0;
};

}  // namespace cameo::onnx
