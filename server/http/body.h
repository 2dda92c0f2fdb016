#pragma once

#include <cstdlib>
#include <memory>
#include <string_view>

#include "server/memory/tally.h"

namespace cameo::server {

// The body of a request. It grows as its bytes arrive, so that a client cannot hold memory with a mere promise.
class RequestBody {
 public:
  // `most` is the size that the whole body will not pass. Throws past the memory limit.
  void append(std::string_view bytes, size_t most);

  std::string_view bytes() const { return {data_.get(), size_}; }

 private:
  struct Free {
    void operator()(char* data) const { std::free(data); }
  };

  MemoryTally memory_;
  std::unique_ptr<char, Free> data_;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace cameo::server
