#include "clients/formats/file.h"

#include <absl/cleanup/cleanup.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>
#include <random>

#include "clients/formats/bad_input.h"

namespace cameo {
namespace {

struct Closer {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, Closer>;

Error cannot(std::string_view verb) { return bad_input("cannot {} it: {}", verb, std::strerror(errno)); }

void write_and_close(File file, std::string_view bytes) {
  if (!file || std::fwrite(bytes.data(), 1, bytes.size(), file.get()) != bytes.size() ||
      std::fclose(file.release()) != 0) {
    throw cannot("write");
  }
}

}  // namespace

void write_file(const std::string& path, std::string_view bytes) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const fs::file_status old = fs::symlink_status(path, ignored);
  // A link, a pipe or a device is written in place, because a rename would replace it with a regular file.
  if (fs::exists(old) && !fs::is_regular_file(old)) return write_and_close(File(std::fopen(path.c_str(), "wb")), bytes);
  if (fs::exists(old) && access(path.c_str(), W_OK) != 0) throw cannot("write");

  const fs::path partial = fs::path(path).replace_filename(fmt::format(".cameo-{:08x}", std::random_device()()));
  File file(std::fopen(partial.c_str(), "wbx"));
  if (!file) throw cannot("write");
  const absl::Cleanup tidy = [&] { fs::remove(partial, ignored); };
  if (fs::exists(old)) fs::permissions(partial, old.permissions(), ignored);
  write_and_close(std::move(file), bytes);
  if (std::rename(partial.c_str(), path.c_str()) != 0) throw cannot("write");
}

std::string extension_of(const std::string& path) {
  std::string extension = std::filesystem::path(path).extension();
  std::ranges::transform(extension, extension.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return extension;
}

}  // namespace cameo
