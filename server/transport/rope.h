#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "cameo/tensor.h"

namespace cameo::server {

// Holds the bytes of a reply in pieces, so that a large tensor goes from the engine to the socket without a copy.
class Rope {
 public:
  struct Piece {
    std::string_view bytes;
    std::shared_ptr<const void> owner;
  };

  Rope() = default;
  explicit Rope(std::string text) { append(std::move(text)); }

  void append(Piece piece);
  void append(std::string text);
  void append(const Tensor& numbers);

  // Appends the text, and counts it against the memory limit for as long as it lives. Throws if there is no room.
  void append_counted(std::string text);

  void append(const Rope& other);

  const std::vector<Piece>& pieces() const { return pieces_; }
  size_t size() const { return size_; }

 private:
  std::vector<Piece> pieces_;
  size_t size_ = 0;
};

}  // namespace cameo::server
