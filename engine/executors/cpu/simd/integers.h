#pragma once

#include <cstdint>

namespace cameo::cpu {

// How real numbers are held in bytes.
struct Quantization {
  float scale = 1;
  int32_t zero = 0;
  bool is_signed = false;
};

inline constexpr int kIntegerTileRows = 6;

// A few rows of unsigned bytes times one panel of signed ones, each word of which holds four terms of a column.
struct IntegerTile {
  enum class Result { kSums, kFloats, kBytes };

  const uint8_t* a = nullptr;  // [rows][4 * words]
  const uint32_t* b = nullptr;
  int rows = 0;
  int columns = 0;
  int64_t words = 0;

  // The zero points come out at the end: sum - a_zero * column_sum - b_zero * row_sum.
  int32_t a_zero = 0;
  const int32_t* column_sums = nullptr;
  const int32_t* b_zeros = nullptr;
  const int32_t* row_sums = nullptr;  // null if all of b's are zero

  Result result = Result::kSums;
  const float* scale = nullptr;
  const float* bias = nullptr;
  int scale_step = 0;  // 0 if one serves all columns
  int bias_step = 0;
  Quantization quantization;

  void* out = nullptr;
  int64_t out_pitch = 0;  // in elements

  // Weights that will be wanted next, and the bytes of them to fetch for each word.
  const char* ahead = nullptr;
  int64_t ahead_step = 0;
};

inline constexpr int kBlockTileRows = 4;

// A few rows of floats times one panel of weights of a few bits each. Each is widened to a float on its way.
struct BlockTile {
  const float* a[kBlockTileRows] = {};
  float* out[kBlockTileRows] = {};
  int rows = 0;
  int64_t column = 0;
  int columns = 0;
  int64_t depth = 0;

  const uint32_t* weights = nullptr;
  int bits = 0;
  int64_t block_size = 0;
  const float* scales = nullptr;  // a row of the panel for each block
  const float* zeros = nullptr;   // likewise, or null if they are all `zero`
  float zero = 0;
};

struct IntegerKernels {
  const char* dot_product;  // the instructions that it takes
  int panel_width;
  void (*multiply)(const IntegerTile& tile);
  void (*multiply_blocks)(const BlockTile& tile);
  void (*quantize)(const float* x, uint8_t* y, int64_t count, Quantization to);
  void (*dequantize)(const uint8_t* x, float* y, int64_t count, Quantization from);
  void (*add)(const uint8_t* a, Quantization of_a, const uint8_t* b, Quantization of_b, uint8_t* y, Quantization to,
              int64_t count);

  // Widens [low, high] to cover x. A NaN makes both NaN.
  void (*cover)(const float* x, int64_t count, float& low, float& high);
};

const IntegerKernels& integer_kernels();

}  // namespace cameo::cpu
