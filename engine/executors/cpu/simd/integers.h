#pragma once

#include <cstdint>

namespace cameo::cpu {

// How real numbers are held in bytes.
struct Quantization {
  float scale = 1;
  int32_t zero = 0;
  bool is_signed = false;
};

inline constexpr int kMaxByteRows = 96;

// Rows of 8-bit integers, on their way into products with unsigned bytes.
//
// Without VNNI, x86 multiplies bytes quickly only into 16-bit sums, which overflow unless the terms are small. Real
// activations are: nearly all lie near their zero point. So rows are centered there, and any eight terms that could
// still overflow keep only their three low bits. The other bits become an outlier, which is multiplied separately.
struct ByteRows {
  struct Outlier {
    int32_t row;
    int32_t word;
    uint32_t eighths[2];
  };

  static constexpr int64_t kPitchMultiple = 64;

  uint8_t* data = nullptr;  // each row is filled up to the pitch with the zero point
  int64_t pitch = 0;
  int64_t count = 0;
  bool is_signed = false;
  int32_t zero = 0;

  Outlier* outliers = nullptr;  // with room for one in eight bytes
  int64_t outlier_count = 0;
  int32_t sums[kMaxByteRows];  // of each row, less its zero point
};

// Centered rows times one panel of unsigned bytes, each word of which holds four terms of a column.
struct IntegerTile {
  enum class Result { kSums, kFloats, kBytes };

  const uint32_t* b = nullptr;
  int columns = 0;
  int64_t words = 0;  // an even number

  // The zero points come out at the end: sum - a_zero * column_sum - b_zero * row_sum.
  const int32_t* column_sums = nullptr;
  const int32_t* b_zeros = nullptr;

  Result result = Result::kSums;
  const float* scale = nullptr;
  const float* bias = nullptr;
  int scale_step = 0;  // 0 if one serves all columns
  int bias_step = 0;
  Quantization quantization;

  void* out = nullptr;
  int64_t out_pitch = 0;  // in elements
};

// A run of floats, rounded to signed bytes that share one scale.
struct RoundedRun {
  static constexpr int kTerms = 32;

  int8_t terms[kTerms];  // for 4-bit weights, the even ones first
  float scale;
  float sum;  // of the terms
};

inline constexpr int kFloatTileRows = 4;
inline constexpr int kRoundedTileRows = 16;

// A few rows, of floats or of rounded runs, times one panel of weights of a few bits each.
struct BlockTile {
  const void* a[kRoundedTileRows];
  float* out[kRoundedTileRows];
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
  void (*center)(ByteRows& rows);  // makes them signed, and moves their zero point to match
  void (*multiply)(const ByteRows& rows, const IntegerTile& tile);

  void (*multiply_floats)(const BlockTile& tile);
  void (*round)(const float* x, int64_t count, int weight_bits, RoundedRun* runs);
  void (*multiply_rounded)(const BlockTile& tile);

  void (*quantize)(const float* x, uint8_t* y, int64_t count, Quantization to);
  void (*dequantize)(const uint8_t* x, float* y, int64_t count, Quantization from);
  void (*add)(const uint8_t* a, Quantization of_a, const uint8_t* b, Quantization of_b, uint8_t* y, Quantization to,
              int64_t count);

  // Widens [low, high] to cover x. A NaN makes both NaN.
  void (*cover)(const float* x, int64_t count, float& low, float& high);
};

const IntegerKernels& integer_kernels();

}  // namespace cameo::cpu
