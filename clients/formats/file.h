#pragma once

#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

#include "tasks/support/files.h"

namespace cameo {

// Writes a file piece by piece. A regular file gets its name only at commit(), so an earlier one stays whole until
// then.
class FileWriter {
 public:
  explicit FileWriter(const std::string& path);
  FileWriter(const FileWriter&) = delete;
  ~FileWriter();

  void write(std::string_view bytes);
  void commit();

 private:
  std::string path_;
  std::string partial_;  // This is empty for a pipe or a device, which is written in place.
  bool is_nameless_ = false;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
};

// Writes the file. If that fails, a regular file that was already there is left whole.
void write_file(const std::string& path, std::string_view bytes);

// Returns the extension in lower case, with its dot.
std::string extension_of(const std::string& path);

}  // namespace cameo
