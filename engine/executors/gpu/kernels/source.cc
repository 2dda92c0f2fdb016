#include "source.h"

#include "../driver.h"

namespace cameo::gpu {
namespace {

constexpr std::string_view kHelpers = R"(
#define THREAD (GROUP_ID * GROUP_SIZE + LOCAL_ID)
#define LANE (LOCAL_ID % a.lanes)
#define ROW (GROUP_ID * (GROUP_SIZE / a.lanes) + LOCAL_ID / a.lanes)

enum { SUM, MEAN, PRODUCT, MAX, MIN };

DEVICE float larger(float x, float y) { return x > y || x != x ? x : y; }
DEVICE float smaller(float x, float y) { return x < y || x != x ? x : y; }
DEVICE float identity(int fn) { return fn == MAX ? -INF : fn == MIN ? INF : fn == PRODUCT ? 1.0f : 0.0f; }
DEVICE float combine(int fn, float x, float y) {
  return fn == MAX ? larger(x, y) : fn == MIN ? smaller(x, y) : fn == PRODUCT ? x * y : x + y;
}

// Combines the values of the lanes of this thread's row. The whole group must call it.
DEVICE float across(int fn, float value, int lanes, LOCAL float* values) {
  BARRIER;
  values[LOCAL_ID] = value;
  BARRIER;
  const int first = LOCAL_ID - LOCAL_ID % lanes;
  float result = values[first];
  for (int lane = 1; lane < lanes; ++lane) result = combine(fn, result, values[first + lane]);
  return result;
}

DEVICE float sigmoid(float x) { return 1.0f / (1.0f + exp(-x)); }
DEVICE float silu(float x) { return x * sigmoid(x); }
DEVICE float hard_swish(float x) { return x * smaller(larger(x * (1.0f / 6.0f) + 0.5f, 0.0f), 1.0f); }
DEVICE float gelu(float x) { return x * (0.5f * (1.0f + erf(x * 0.70710678f))); }
DEVICE float gelu_tanh(float x) { return x * (0.5f * (1.0f + tanh(0.79788456f * (x + 0.044715f * x * x * x)))); }

// Records the job's first fault, and gives a value that is safe to go on with.
DEVICE long report(GLOBAL long* fault, int call, long index, long length) {
  if (CLAIM((GLOBAL int*)fault)) {
    fault[1] = call;
    fault[2] = index;
    fault[3] = length;
  }
  return 0;
}

DEVICE long checked_index(long index, long length, GLOBAL long* fault, int call) {
  return index < -length || index >= length ? report(fault, call, index, length) : index < 0 ? index + length : index;
}
)";

}  // namespace

std::string kernel_text(const std::vector<Pointer>& pointers, std::string_view fields, std::string_view body) {
  std::string parameters, openings;
  for (const auto& [type, name] : pointers) {
    parameters += fmt::format("POINTER({}, {}), ", type, name);
    openings += fmt::format("  OPEN({}, {});\n", type, name);
  }
  return fmt::format(
      "#define GROUP_SIZE {}\n{}\ntypedef struct {{ {} }} Args;\n\nKERNEL void run({}UNIFORM Args a) {{\n{}{}}}\n",
      kGroupSize, kHelpers, fields, parameters, openings, body);
}

int lanes_for(int64_t length, bool is_contiguous) {
  // Memory is fastest when neighbouring threads read neighbouring elements: those of one row if it is contiguous, else
  // those of neighbouring rows. A whole group is worth its longer across() only for the longest rows.
  constexpr int kWarp = 32;
  if (length > 4096) return kGroupSize;
  return length > (is_contiguous ? 16 : 256) ? kWarp : 1;
}

}  // namespace cameo::gpu
