#include "ops/media/fourier.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "cameo/memory.h"
#include "ops/fail.h"

namespace cameo {
namespace {

// This replaces std::complex, whose multiplication is slow because it takes care of infinities.
struct Complex {
  double real = 0;
  double imaginary = 0;

  Complex conjugate() const { return {real, -imaginary}; }
  Complex operator+(Complex b) const { return {real + b.real, imaginary + b.imaginary}; }
  Complex operator-(Complex b) const { return {real - b.real, imaginary - b.imaginary}; }
  Complex operator*(Complex b) const {
    return {real * b.real - imaginary * b.imaginary, real * b.imaginary + imaginary * b.real};
  }
};

// Returns the k-th power of the clockwise n-th root of unity.
Complex root(int64_t k, int64_t n) {
  checkpoint(50);
  const double angle = -2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(n);
  return {std::cos(angle), std::sin(angle)};
}

// This is the Cooley-Tukey transform, for a length with small factors. Each level splits by the smallest factor that is
// left.
class MixedRadix {
 public:
  static constexpr int kLargestFactor = 13;

  static bool suits(int64_t n) {
    for (int factor = 2; factor <= kLargestFactor; ++factor) {
      while (n % factor == 0) n /= factor;
    }
    return n == 1;
  }

  explicit MixedRadix(int64_t n) : roots_(n) {
    for (int64_t k = 0; k < n; ++k) roots_[k] = root(k, n);
  }

  void operator()(const Complex* in, Complex* out) const { transform(in, 1, std::ssize(roots_), out); }

 private:
  void transform(const Complex* in, int64_t stride, int64_t n, Complex* out) const {
    if (n == 1) {
      *out = *in;
      return;
    }
    int radix = 2;
    while (n % radix != 0) ++radix;
    const int64_t part = n / radix;
    checkpoint(4 * n);
    for (int j = 0; j < radix; ++j) transform(in + j * stride, stride * radix, part, out + j * part);
    for (int64_t k = 0; k < part; ++k) {
      if (radix == 2) {
        const Complex even = out[k], odd = out[part + k] * roots_[k * stride];
        out[k] = even + odd;
        out[part + k] = even - odd;
        continue;
      }
      Complex turned[kLargestFactor];
      for (int j = 0; j < radix; ++j) turned[j] = out[j * part + k] * roots_[j * k * stride];
      for (int q = 0; q < radix; ++q) {
        Complex sum = turned[0];
        for (int j = 1; j < radix; ++j) sum = sum + turned[j] * roots_[j * q % radix * part * stride];
        out[q * part + k] = sum;
      }
    }
  }

  std::vector<Complex> roots_;
};

// This is Bluestein's transform, for any length. It convolves with a chirp, by transforms whose length is a power of
// two.
class Chirp {
 public:
  explicit Chirp(int64_t n)
      : size_(static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * n))),
        fourier_(size_),
        chirp_(n),
        filter_(size_),
        a_(size_),
        b_(size_) {
    for (int64_t k = 0, square = 0; k < n; square = (square + 2 * k++ + 1) % (2 * n)) {
      chirp_[k] = root(square, 2 * n);
      a_[k] = a_[(size_ - k) % size_] = chirp_[k].conjugate() * Complex{1.0 / static_cast<double>(size_)};
    }
    fourier_(a_.data(), filter_.data());
  }

  void operator()(const Complex* in, Complex* out) {
    for (size_t k = 0; k < a_.size(); ++k) a_[k] = k < chirp_.size() ? in[k] * chirp_[k] : Complex{};
    fourier_(a_.data(), b_.data());
    for (size_t k = 0; k < a_.size(); ++k) a_[k] = (b_[k] * filter_[k]).conjugate();
    fourier_(a_.data(), b_.data());
    for (size_t k = 0; k < chirp_.size(); ++k) out[k] = b_[k].conjugate() * chirp_[k];
  }

 private:
  int64_t size_;
  MixedRadix fourier_;
  std::vector<Complex> chirp_, filter_, a_, b_;
};

template <typename Transform>
void transform_rows(const Call& call, int64_t n, bool is_real) {
  Transform transform(n);
  for (int64_t start = 0, size = call.in[0].size() / 2; start < size; start += n) {
    Complex* const spectrum = call.out[0].as<Complex>() + start;
    transform(call.in[0].as<Complex>() + start, spectrum);
    if (is_real) spectrum[0].imaginary = 0;
    if (is_real && n % 2 == 0) spectrum[n / 2].imaginary = 0;
  }
}

}  // namespace

Types Fourier::infer(const Types& in, Symbols&) const {
  expect(in[0].dtype == DType::kFloat64 && in[0].rank() >= 2 && in[0].shape.back() == 2,
         "expected float64 pairs, not {}", to_string(in[0]));
  return {in[0]};
}

void Fourier::evaluate(const Call& call) const {
  const int64_t n = call.in[0].shape[call.in[0].rank() - 2];
  const bool direct = MixedRadix::suits(n);
  const MemoryReservation tables((direct ? 1 : 17) * n * sizeof(Complex));
  return direct ? transform_rows<MixedRadix>(call, n, is_real) : transform_rows<Chirp>(call, n, is_real);
}

}  // namespace cameo
