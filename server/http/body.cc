#include "server/http/body.h"

#include <algorithm>
#include <new>
#include <tuple>

namespace cameo::server {

void RequestBody::append(std::string_view bytes, size_t most) {
  const size_t size = size_ + bytes.size();
  if (size > capacity_) {
    const size_t capacity = std::max(size, std::min(2 * size, most));
    memory_.raise_to(capacity);
    // Unlike a string, realloc grows a large block by remapping its pages, so the body is neither copied nor doubled.
    char* const grown = static_cast<char*>(std::realloc(data_.get(), capacity));
    if (!grown) throw std::bad_alloc();
    std::ignore = data_.release();
    data_.reset(grown);
    capacity_ = capacity;
  }
  bytes.copy(data_.get() + size_, bytes.size());
  size_ = size;
}

}  // namespace cameo::server
