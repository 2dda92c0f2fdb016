#include <atomic>
#include <cstdlib>

#include "tests/engine/networks.h"

namespace {

std::atomic<int64_t> allocations = 0;

}  // namespace

// The library's forms for arrays call these.
__attribute__((noinline)) void* operator new(size_t bytes, const std::nothrow_t&) noexcept {
  ++allocations;
  return std::malloc(bytes);
}
__attribute__((noinline)) void* operator new(size_t bytes) {
  if (void* memory = operator new(bytes, std::nothrow)) return memory;
  throw std::bad_alloc();
}
__attribute__((noinline)) void operator delete(void* memory) noexcept { std::free(memory); }
__attribute__((noinline)) void operator delete(void* memory, size_t) noexcept { std::free(memory); }

namespace cameo::tests {
namespace {

// Every tensor and arena comes with a small allocation for its owner, so those are counted too.
int64_t warm_allocations(const Type& type, const Formula& formula, const Sizes& warm_up, const Sizes& shape) {
  Compiled compiled({type}, formula);
  compiled.run({Random(1).floats(warm_up)});
  const Tensors inputs{Random(2).floats(shape)};
  const int64_t before = allocations;
  compiled.run(inputs);
  return allocations - before;
}

TEST(WarmRun, AllocatesNoMoreForANetworkThanForOneStepWithOneOutput) {
  const Formula one_step = [](Builder&, const Exprs& in) { return -in[0]; };
  const int64_t least = warm_allocations(encoder_input(), one_step, {1, 1, kHidden}, {1, 1, kHidden});
  ASSERT_GT(least, 0);
  EXPECT_EQ(warm_allocations(encoder_input(), encoder, {2, 30, kHidden}, {1, 19, kHidden}), least);
  EXPECT_EQ(warm_allocations(classifier_input(), image_classifier, {2, 3, 40, 40}, {1, 3, 33, 37}), least);
}

}  // namespace
}  // namespace cameo::tests
