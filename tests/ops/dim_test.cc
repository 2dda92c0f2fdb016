#include "ops/sizes/dim.h"

#include <gtest/gtest.h>

#include <functional>
#include <limits>
#include <random>

#include "cameo/error.h"
#include "ops/sizes/symbols.h"

namespace cameo {
namespace {

TEST(Dim, RecognisesEqualSizesHoweverTheyAreWritten) {
  Symbols symbols;
  const Dim a = symbols.input(), b = symbols.input();
  EXPECT_EQ((a + b) * (a - b), a * a - b * b);
  EXPECT_EQ(floor_div(a * b * 12, b * 4), a * 3);
  EXPECT_EQ(floor_mod(a * 6 + 1, 3), 1);
  EXPECT_EQ(min(a, a + b), a);
  EXPECT_NE(a, b);
}

TEST(Dim, SaturatesInsteadOfOverflowing) {
  const Dim huge = std::numeric_limits<int64_t>::max();
  EXPECT_GT(*(huge + huge).constant(), int64_t{1} << 60);
  EXPECT_LT(*(huge * -3).constant(), -(int64_t{1} << 60));
  EXPECT_EQ(floor_div(Dim::symbol(0, 0, 0, 100) + 32, huge), 0);
}

// A random expression, and its value by plain arithmetic.
std::pair<Dim, int64_t> random_expression(std::mt19937& random, const Shape& symbols, Ints values, int depth) {
  if (depth == 0) {
    const size_t leaf = random() % (symbols.size() + 1);
    const int64_t number = static_cast<int64_t>(random() % 11) - 3;
    return leaf < symbols.size() ? std::pair(symbols[leaf], values[leaf]) : std::pair(Dim(number), number);
  }
  const auto [a, x] = random_expression(random, symbols, values, depth - 1);
  const auto [b, y] = random_expression(random, symbols, values, static_cast<int>(random() % depth));
  const int64_t divisor = 1 + static_cast<int64_t>(random() % 5);
  switch (random() % 8) {
    case 0: return {a + b, x + y};
    case 1: return {a - b, x - y};
    case 2: return {a * b, x * y};
    case 3: return {floor_div(a, divisor), (x - (x % divisor + divisor) % divisor) / divisor};
    case 4: return {min(a, b), std::min(x, y)};
    case 5: return {max(a, b), std::max(x, y)};
    case 6: return {is_less(a, b), x < y};
    default: return {choose(is_equal(a, b), a + 1, b), x == y ? x + 1 : y};
  }
}

TEST(Dim, SimplifyingNeverChangesAValueOrBreaksItsBounds) {
  std::mt19937 random(1);
  Symbols symbols;
  const Shape leaves{symbols.input(), symbols.input(), symbols.input()};
  for (int round = 0; round < 3000; ++round) {
    std::array<int64_t, 3> values{};
    for (int64_t& value : values) value = static_cast<int64_t>(random() % 7);
    const auto [dim, expected] = random_expression(random, leaves, values, 1 + round % 4);
    ASSERT_EQ(dim.evaluate(values), expected) << dim.to_string() << " at " << testing::PrintToString(values);
    ASSERT_LE(dim.lowest(), expected) << dim.to_string();
    ASSERT_GE(dim.highest(), expected) << dim.to_string();
  }
}

TEST(Symbols, SizesThatMeetInABroadcastAreAssumedEqualUnderAGuard) {
  Symbols symbols;
  const Dim a = symbols.input(), b = symbols.input();
  EXPECT_EQ(symbols.broadcast({a, 1}, {b, 4})[1], 4);
  EXPECT_TRUE(symbols.same(a, b));
  EXPECT_TRUE(symbols.conditions().back().is_guard());
}

TEST(Symbols, ARequirementThatCannotHoldIsRefusedAtOnce) {
  Symbols symbols;
  const Dim a = symbols.input();
  EXPECT_THROW(symbols.require(is_less(a + 1, a), "never"), Error);
  EXPECT_THROW(symbols.broadcast({2}, {3}), Error);
}

}  // namespace
}  // namespace cameo
