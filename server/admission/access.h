#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cameo::server {

// Each includes those before it.
enum class Permission { kHealth, kInfer, kManage };

struct Denial {
  bool key_is_known;  // but does not permit the call
  std::string reason;
};

// API keys. Every call of every protocol passes through `check` before its body is read.
class Access {
 public:
  // Each line of the file is a key, followed by "manage" if it may change the server. With no file, all is permitted.
  explicit Access(const std::string& key_file);

  // `authorization` is the header of that name: "Bearer KEY".
  std::optional<Denial> check(Permission needed, std::string_view authorization) const;

 private:
  // Comparing digests takes no longer for a near miss than for a wild guess.
  using Digest = std::array<unsigned char, 32>;
  static Digest digest_of(std::string_view key);

  struct Key {
    Digest digest;
    Permission permission;
  };
  std::vector<Key> keys_;
};

}  // namespace cameo::server
