#include "tasks/hub/hub_cache.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <sys/file.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <fstream>
#include <thread>

#include "tasks/folders/layout.h"
#include "tasks/support/errors.h"
#include "tasks/support/files.h"
#include "tasks/support/text.h"

namespace cameo::tasks {
namespace {

namespace fs = std::filesystem;

constexpr size_t kSha1Digits = 40;
constexpr size_t kSha256Digits = 64;

bool is_hash(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool has_hash(const fs::path& path, const std::string& etag) {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> hash(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  EVP_DigestInit(hash.get(), etag.size() == kSha256Digits ? EVP_sha256() : EVP_sha1());
  if (etag.size() == kSha1Digits) {
    const std::string git_header = fmt::format("blob {}", fs::file_size(path));
    EVP_DigestUpdate(hash.get(), git_header.c_str(), git_header.size() + 1);
  }
  std::ifstream file(path, std::ios::binary);
  std::array<char, 1 << 16> block;
  while (file.read(block.data(), block.size()).gcount() > 0) {
    checkpoint(file.gcount());
    EVP_DigestUpdate(hash.get(), block.data(), file.gcount());
  }
  std::array<char, EVP_MAX_MD_SIZE> digest;
  EVP_DigestFinal(hash.get(), reinterpret_cast<unsigned char*>(digest.data()), nullptr);
  return absl::BytesToHexString({digest.data(), etag.size() / 2}) == etag;
}

class FileLock {
 public:
  explicit FileLock(const fs::path& path) : file_(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0664)) {
    if (file_ < 0) reject("cannot write {}: {}", path.string(), std::strerror(errno));
    // Another process may hold the lock for as long as its download takes, so the wait must be able to stop.
    while (flock(file_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      if (const std::optional<Error> stopped = attempt(check_now)) {
        close(file_);
        throw Error(*stopped);
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
  }
  FileLock(const FileLock&) = delete;
  ~FileLock() {
    flock(file_, LOCK_UN);  // Closing alone would leave the lock to any child that was forked meanwhile.
    close(file_);
  }

 private:
  const int file_;
};

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error)
    reject("cannot make {}: {}; set HF_HOME to a folder that you may write to", folder.string(), error.message());
}

// A download that broke off is resumed for as long as it makes progress. If the whole then proves wrong, the earlier
// part may be to blame, so the download starts afresh once.
void complete(const fs::path& partial, const std::string& etag,
              const std::function<void(const std::string&)>& download) {
  constexpr int kMostTries = 8;
  const auto size = [&] { return fs::exists(partial) ? fs::file_size(partial) : 0; };
  for (int tries = 1;; ++tries) {
    const uintmax_t earlier = size();
    if (const std::optional<Error> error = attempt([&] { download(partial); })) {
      if (error->code() != ErrorCode::kUnavailable || size() == earlier || tries >= kMostTries) throw Error(*error);
      continue;
    }
    if (has_hash(partial, etag)) return;
    fs::remove(partial);
    if (earlier == 0 || tries >= kMostTries) {
      fail(ErrorCode::kInvalidModel, "what arrived does not have the hash that the hub gives for it; try again");
    }
  }
}

}  // namespace

fs::path hub_home() {
  if (std::string home = environment("HF_HOME"); !home.empty()) return home;
  const std::string caches = environment("XDG_CACHE_HOME");
  return fs::path(caches.empty() ? environment("HOME") + "/.cache" : caches) / "huggingface";
}

HubCache::HubCache(const std::string& repository) {
  const std::string chosen = environment("HF_HUB_CACHE");
  const fs::path cache = fs::absolute(chosen.empty() ? hub_home() / "hub" : fs::path(chosen));
  const std::string name = "models--" + absl::StrReplaceAll(repository, {{"/", "--"}});
  root_ = cache / name;
  locks_ = cache / ".locks" / name;
}

fs::path HubCache::folder_of(const std::string& commit) const {
  if (!is_hash(commit, kSha1Digits)) reject("'{}' is not the hash of a commit", printable(commit));
  return root_ / "snapshots" / commit;
}

std::optional<Snapshot> HubCache::find(const std::string& revision) const {
  Snapshot snapshot{revision};
  if (!is_hash(revision, kSha1Digits)) {
    if (attempt([&] { snapshot.commit = trimmed(read_file(root_ / "refs" / revision)); })) return std::nullopt;
  }
  const fs::path folder = folder_of(snapshot.commit);
  if (std::error_code unreadable; !fs::is_directory(folder, unreadable)) return std::nullopt;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) snapshot.files.push_back(entry.path().lexically_relative(folder));
  }
  return snapshot;
}

void HubCache::remember(const std::string& revision, const std::string& commit) const {
  // A cache that is up to date may be read-only.
  if (const std::optional<Snapshot> known = find(revision); known && known->commit == commit) return;
  const fs::path ref = root_ / "refs" / revision;
  make_folder(ref.parent_path());
  make_folder(locks_);
  const FileLock lock(locks_ / "refs.lock");
  const fs::path partial = root_ / "ref.incomplete";
  if (!(std::ofstream(partial) << commit << std::flush)) reject("cannot write {}", partial.string());
  fs::rename(partial, ref);
}

void HubCache::add(const std::string& commit, const std::string& file, const std::string& etag,
                   const std::function<void(const std::string& path)>& download) const {
  if (!stays_inside(file)) reject("this is not a path inside the repository");
  if (!is_hash(etag, kSha1Digits) && !is_hash(etag, kSha256Digits)) {
    reject("the hub gives no hash to verify it with, but the ETag '{}'", printable(etag));
  }
  const fs::path blob = root_ / "blobs" / etag;
  const fs::path link = (folder_of(commit) / file).lexically_normal();
  for (const fs::path& folder : {blob.parent_path(), link.parent_path(), locks_}) make_folder(folder);

  const FileLock lock(locks_ / (etag + ".lock"));
  if (!fs::exists(blob)) {
    const fs::path partial = blob.string() + ".incomplete";
    complete(partial, etag, download);
    fs::rename(partial, blob);
  }
  if (fs::exists(link)) return;
  fs::remove(link);  // It may lead to a file that has been deleted.
  fs::create_symlink(blob.lexically_relative(link.parent_path()), link);
}

}  // namespace cameo::tasks
