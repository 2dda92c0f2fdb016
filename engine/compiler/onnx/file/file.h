#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace cameo::onnx {

// A regular file, as it was when it was first seen. It holds no descriptor, since a model may have a file for each of
// thousands of tensors; and it is never mapped, since people copy new files over those in use.
class File {
 public:
  // Throws, without naming the file, unless `path` is a regular file.
  explicit File(const std::string& path);

  int64_t size() const { return size_; }

  // Throws if the file has changed since.
  void read(int64_t offset, int64_t size, void* target) const;

  // The first bytes, enough to tell the format by.
  std::string head() const;

 private:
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
