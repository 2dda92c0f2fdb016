#include "tasks/hub/hub_client.h"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "cameo/downloads.h"
#include "cameo/engine.h"
#include "tasks/hub/libcurl.h"
#include "tasks/support/errors.h"
#include "tasks/support/json_view.h"
#include "tasks/support/text.h"

namespace cameo::tasks {
namespace {

constexpr long kConnectSeconds = 10;
constexpr long kStallSeconds = 60;
constexpr size_t kMaxListingBytes = 64 << 20;

std::string default_authorities;

std::string escaped(std::string_view text) {
  const std::unique_ptr<char, void (*)(void*)> result(libcurl().easy_escape(nullptr, text.data(), text.size()),
                                                      libcurl().free);
  return result.get();
}

std::string escaped_path(std::string_view path) {
  std::vector<std::string> parts;
  for (const std::string_view part : split(path, '/')) parts.push_back(escaped(part));
  return join(parts, "/");
}

size_t append_to_listing(const char* bytes, size_t /*one*/, size_t size, void* target) {
  auto& listing = *static_cast<std::string*>(target);
  return listing.size() < kMaxListingBytes && !attempt([&] { listing.append(bytes, size); }) ? size : 0;
}

struct Transfer {
  uint64_t earlier_bytes;
  const HubClient::OnProgress& on_progress;
};

// libcurl calls this at least once a second, even while nothing arrives. Only a download has a context.
int report_progress(void* context, curl_off_t total, curl_off_t received, curl_off_t, curl_off_t) {
  if (attempt(check_now)) return 1;
  if (!context) return 0;
  const Transfer& transfer = *static_cast<const Transfer*>(context);
  const uint64_t earlier = transfer.earlier_bytes;
  return total > 0 && attempt([&] { transfer.on_progress(earlier + received, earlier + total); });
}

}  // namespace

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

HubClient::HubClient(std::string token)
    : endpoint_(environment("HF_ENDPOINT")),
      token_(std::move(token)),
      curl_(libcurl().easy_init(), libcurl().easy_cleanup),
      details_(CURL_ERROR_SIZE) {
  if (!curl_) throw std::bad_alloc();
  if (endpoint_.empty()) endpoint_ = "https://huggingface.co";
  if (endpoint_.ends_with('/')) endpoint_.pop_back();
}

template <typename Value>
void HubClient::set(int option, Value value) {
  libcurl().easy_setopt(curl_.get(), static_cast<CURLoption>(option), value);
}

void HubClient::prepare(const std::string& url) {
  libcurl().easy_reset(curl_.get());
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_USERAGENT, fmt::format("cameo/{}", version()).c_str());
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_REDIR_PROTOCOLS_STR, url.starts_with("https:") ? "https" : "http,https");
  set(CURLOPT_FOLLOWLOCATION, 1L);
  set(CURLOPT_MAXREDIRS, 10L);
  set(CURLOPT_FAILONERROR, 1L);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, kStallSeconds);
  set(CURLOPT_NOPROGRESS, 0L);
  set(CURLOPT_XFERINFOFUNCTION, report_progress);
  set(CURLOPT_ERRORBUFFER, details_.data());
  // A compressed reply would have another ETag, and could not be resumed.
  set(CURLOPT_ACCEPT_ENCODING, "identity");
  for (const std::string& authorities : {default_authorities, environment("SSL_CERT_FILE")}) {
    if (!authorities.empty()) set(CURLOPT_CAINFO, authorities.c_str());
  }
  if (token_.empty()) return;
  set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
  set(CURLOPT_XOAUTH2_BEARER, token_.c_str());
}

long HubClient::status() const {
  long status = 0;
  libcurl().easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &status);
  return status;
}

std::string HubClient::header(const char* name) const {
  curl_header* found = nullptr;
  return libcurl().easy_header(curl_.get(), name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK ? found->value : "";
}

void HubClient::check(int result) const {
  if (result == CURLE_OK) return;
  check_now();
  if (result != CURLE_HTTP_RETURNED_ERROR) {
    fail(ErrorCode::kUnavailable, "cannot fetch from {}: {}", endpoint_,
         details_[0] ? details_.data() : libcurl().easy_strerror(static_cast<CURLcode>(result)));
  }
  const std::string code = header("X-Error-Code");
  if (status() == 429 || status() >= 500)
    fail(ErrorCode::kUnavailable, "{} answers with status {}", endpoint_, status());
  if (code == "RevisionNotFound") fail(ErrorCode::kNotFound, "the repository has no such revision");
  if (code == "EntryNotFound") fail(ErrorCode::kNotFound, "the repository has no such file");
  if (code == "GatedRepo") {
    fail(ErrorCode::kNotFound, "the repository is gated; accept its terms on the hub, and set HF_TOKEN to your token");
  }
  // The hub does not tell a repository that is missing from one that is private.
  fail(ErrorCode::kNotFound, "{} does not have it (status {}); check the name, or if it is private, set HF_TOKEN",
       endpoint_, status());
}

Snapshot HubClient::list(const std::string& repository, const std::string& revision) {
  std::string listing;
  prepare(fmt::format("{}/api/models/{}/revision/{}", endpoint_, repository, escaped(revision)));
  set(CURLOPT_WRITEFUNCTION, append_to_listing);
  set(CURLOPT_WRITEDATA, &listing);
  check(libcurl().easy_perform(curl_.get()));
  return within("the hub's list of files", [&] {
    const JsonFile json(listing);
    Snapshot snapshot{std::string(json["sha"].text())};
    for (const JsonView file : json["siblings"].list()) snapshot.files.emplace_back(file["rfilename"].text());
    return snapshot;
  });
}

RemoteFile HubClient::describe(const std::string& repository, const std::string& commit, const std::string& file) {
  RemoteFile remote{fmt::format("{}/{}/resolve/{}/{}", endpoint_, repository, commit, escaped_path(file))};
  // The hub gives a large file's hash with the redirect to its store, whose own ETag means something else. A redirect
  // without a hash leads to a repository's new name.
  std::string url = remote.url;
  for (int redirects = 0; redirects < 10; ++redirects) {
    prepare(url);
    set(CURLOPT_NOBODY, 1L);
    set(CURLOPT_FOLLOWLOCATION, 0L);
    check(libcurl().easy_perform(curl_.get()));
    const char* next = nullptr;
    libcurl().easy_getinfo(curl_.get(), CURLINFO_REDIRECT_URL, &next);
    remote.etag = header("X-Linked-Etag");
    if (remote.etag.empty() && !next) remote.etag = header("ETag");
    if (!remote.etag.empty() || !next || !std::string_view(next).starts_with(endpoint_ + "/")) break;
    url = next;
  }
  if (remote.etag.starts_with("W/")) remote.etag.erase(0, 2);
  std::erase(remote.etag, '"');
  return remote;
}

void HubClient::download(const std::string& url, const std::string& path, const OnProgress& on_progress) {
  const auto cannot_write = [&] { reject("cannot write {}: {}", path, std::strerror(errno)); };
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "ab"), std::fclose);
  if (!file) cannot_write();
  Transfer transfer{std::filesystem::file_size(path), on_progress};

  prepare(url);
  set(CURLOPT_WRITEDATA, file.get());
  set(CURLOPT_RESUME_FROM_LARGE, static_cast<curl_off_t>(transfer.earlier_bytes));
  set(CURLOPT_XFERINFODATA, &transfer);
  const int result = libcurl().easy_perform(curl_.get());
  if (result == CURLE_WRITE_ERROR || std::fflush(file.get()) != 0) cannot_write();
  // If the server cannot resume, or the file is whole already, the caller's check of the hash decides what is next.
  constexpr long kRangeNotSatisfiable = 416;
  if (result != CURLE_RANGE_ERROR && status() != kRangeNotSatisfiable) check(result);
}

}  // namespace cameo::tasks

void cameo::set_certificate_authorities(const std::string& path) { tasks::default_authorities = path; }
