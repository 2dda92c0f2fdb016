#include "server/transport/rope.h"

#include "cameo/memory.h"
#include "proto/tensors.h"

namespace cameo::server {

void Rope::append(Piece piece) {
  size_ += piece.bytes.size();
  if (!piece.bytes.empty()) pieces_.push_back(std::move(piece));
}

void Rope::append(std::string text) {
  const auto owner = std::make_shared<std::string>(std::move(text));
  append(Piece{*owner, owner});
}

void Rope::append_counted(std::string text) {
  if (text.empty()) return;
  MemoryReservation memory(text.capacity());
  const auto owner = std::make_shared<std::pair<MemoryReservation, std::string>>(std::move(memory), std::move(text));
  append(Piece{owner->second, owner});
}

void Rope::append(const Tensor& numbers) { append(Piece{proto::bytes_of(numbers), numbers.owner()}); }

void Rope::append(const Rope& other) {
  for (const Piece& piece : other.pieces_) append(piece);
}

}  // namespace cameo::server
