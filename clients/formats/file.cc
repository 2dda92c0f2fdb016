#include "clients/formats/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <random>

#include "clients/formats/bad_input.h"

namespace cameo {
namespace {

namespace fs = std::filesystem;

Error cannot_write() { return bad_input("cannot write it: {}", std::strerror(errno)); }

}  // namespace

FileWriter::FileWriter(const std::string& path) : path_(path) {
  std::error_code ignored;
  // A rename would replace a link, so it is the link's target that is written.
  if (const fs::path target = fs::canonical(path, ignored); !target.empty()) path_ = target;
  const fs::file_status old = fs::symlink_status(path_, ignored);
  if (fs::exists(old) && !fs::is_regular_file(old)) {
    file_.reset(std::fopen(path.c_str(), "wb"));
  } else if (!fs::exists(old) || access(path_.c_str(), W_OK) == 0) {
    partial_ = fs::path(path_).replace_filename(fmt::format(".cameo-{:08x}", std::random_device()()));
    // A file with no name vanishes even if the command is killed. Not every system can make one, and name it later.
    const fs::path folder = fs::absolute(path_).parent_path();
    const int nameless =
        fs::exists("/proc/self/fd", ignored) ? open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666) : -1;
    is_nameless_ = nameless >= 0;
    file_.reset(is_nameless_ ? fdopen(nameless, "wb") : std::fopen(partial_.c_str(), "wbx"));
  }
  if (!file_) throw cannot_write();
  if (fs::is_regular_file(old)) fchmod(fileno(file_.get()), static_cast<mode_t>(old.permissions()));
}

FileWriter::~FileWriter() {
  if (!partial_.empty()) std::remove(partial_.c_str());
}

void FileWriter::write(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size()) throw cannot_write();
}

void FileWriter::commit() {
  const std::string self = fmt::format("/proc/self/fd/{}", fileno(file_.get()));
  if (is_nameless_ && linkat(AT_FDCWD, self.c_str(), AT_FDCWD, partial_.c_str(), AT_SYMLINK_FOLLOW) != 0)
    throw cannot_write();
  if (std::fclose(file_.release()) != 0) throw cannot_write();
  if (!partial_.empty() && std::rename(partial_.c_str(), path_.c_str()) != 0) throw cannot_write();
  partial_.clear();
}

void write_file(const std::string& path, std::string_view bytes) {
  FileWriter file(path);
  file.write(bytes);
  file.commit();
}

std::string extension_of(const std::string& path) {
  std::string extension = std::filesystem::path(path).extension();
  std::ranges::transform(extension, extension.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return extension;
}

}  // namespace cameo
