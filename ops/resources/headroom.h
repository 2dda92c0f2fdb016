#pragma once

#include <cstddef>

namespace cameo {

// Makes this thread's reservations stop short of the memory limit, for as long as the scope lives. Work that can be put
// off uses it to leave room for work that cannot.
class HeadroomScope {
 public:
  explicit HeadroomScope(size_t bytes);
  HeadroomScope(const HeadroomScope&) = delete;
  ~HeadroomScope();

 private:
  size_t outer_;
};

}  // namespace cameo
