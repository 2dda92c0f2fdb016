#pragma once

#include <cstdlib>
#include <memory>
#include <string_view>

#include "server/memory/tally.h"

namespace cameo::server {

// Holds the body of a request. It grows as bytes arrive, so a client cannot take memory just by declaring a large
// Content-Length.
class RequestBody {
 public:
  // `most` is an upper bound on the size of the whole body. This throws if the memory limit would be passed.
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
