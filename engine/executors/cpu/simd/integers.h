#pragma once

#include <cstdint>

namespace cameo::cpu {

// Says how real numbers are held in bytes.
struct Quantization {
  float scale = 1;
  int32_t zero = 0;
  bool is_signed = false;
};

inline constexpr int kMaxByteRows = 96;

// Holds rows of 8-bit activations that are about to be multiplied by unsigned 8-bit weights.
//
// Without VNNI, the int8 dot product of x86 (vpmaddubsw) has 16-bit sums, which overflow unless the terms are small.
// Real activations are small: nearly all lie near their zero point. So rows are centered there, and any eight terms
// that could still overflow keep only their three low bits. The other bits become an outlier, which is multiplied
// separately.
struct ByteRows {
  struct Outlier {
    int32_t row;
    int32_t word;
    uint32_t eighths[2];
  };

  static constexpr int64_t kPitchMultiple = 64;

  uint8_t* data = nullptr;  // Each row is padded up to the pitch with the zero point.
  int64_t pitch = 0;
  int64_t count = 0;
  bool is_signed = false;
  int32_t zero = 0;

  Outlier* outliers = nullptr;  // There must be room for one outlier for every eight bytes.
  int64_t outlier_count = 0;
  int32_t sums[kMaxByteRows];  // Each is the sum of a row's terms, with the zero point taken from each term.
};

// Describes the product of centered rows and one panel of unsigned bytes, each word of which holds four terms of a
// column.
struct IntegerTile {
  enum class Result { kSums, kFloats, kBytes };

  const uint32_t* b = nullptr;
  int columns = 0;
  int64_t words = 0;  // This must be even.

  // The zero points come out at the end: sum - a_zero * column_sum - b_zero * row_sum.
  const int32_t* column_sums = nullptr;
  const int32_t* b_zeros = nullptr;

  Result result = Result::kSums;
  const float* scale = nullptr;
  const float* bias = nullptr;
  int scale_step = 0;  // This is 0 if one value serves all columns.
  int bias_step = 0;
  Quantization quantization;

  void* out = nullptr;
  int64_t out_pitch = 0;  // This counts elements.
};

// Holds a run of floats, rounded to signed bytes that share one scale.
struct RoundedRun {
  static constexpr int kTerms = 32;

  int8_t terms[kTerms];  // For 4-bit weights, the even terms come first.
  float scale;
  float sum;  // This is the sum of the terms.
};

inline constexpr int kFloatTileRows = 4;
inline constexpr int kRoundedTileRows = 16;

// Describes the product of a few rows, of floats or of rounded runs, and one panel of weights of a few bits each.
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
  const float* scales = nullptr;  // There is one row of scales for each block.
  const float* zeros = nullptr;   // These are laid out like the scales, or null if they all equal `zero`.
  float zero = 0;
};

struct IntegerKernels {
  const char* dot_product;  // This says which kind of dot product is used, for the kernel's name.
  int panel_width;
  void (*center)(ByteRows& rows);  // Makes the rows signed, and moves their zero point to match.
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
