#include "tasks/speech/mel_filters.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "ops/resources/stop.h"

namespace cameo::tasks {
namespace {

constexpr int kSize = MelFilters::kFrameSamples;
constexpr int kBins = kSize / 2 + 1;
constexpr float kLeastPower = 1e-10F;

// Each lane works on a frame of its own. Every instruction set has vectors of this width.
constexpr int kLanes = 4;
using Lanes = float __attribute__((vector_size(kLanes * sizeof(float))));

// The real parts hold some frames and the imaginary parts some others, so one transform serves this many.
constexpr int kFramesAtATime = 2 * kLanes;

struct Complex {
  Complex operator+(const Complex& b) const { return {real + b.real, imaginary + b.imaginary}; }
  Complex operator-(const Complex& b) const { return {real - b.real, imaginary - b.imaginary}; }
  Complex operator*(const Complex& b) const {
    return {real * b.real - imaginary * b.imaginary, real * b.imaginary + imaginary * b.real};
  }

  Lanes real;
  Lanes imaginary;
};

struct Tables {
  Tables() {
    for (int k = 0; k < kSize; ++k) {
      const double angle = -2 * std::numbers::pi * k / kSize;
      roots[k] = {Lanes{} + static_cast<float>(std::cos(angle)), Lanes{} + static_cast<float>(std::sin(angle))};
      hann[k] = static_cast<float>((1 - std::cos(angle)) / 2);
    }
  }

  std::array<Complex, kSize> roots;
  std::array<float, kSize> hann;
};

// This is the Cooley-Tukey transform of every (kSize / kLength)-th entry of `in`.
template <int kLength>
void transform(const Complex* in, Complex* out, const Complex* roots) {
  constexpr int64_t kRadix = kLength % 2 == 0 ? 2 : 5, kPart = kLength / kRadix, kStride = kSize / kLength;
  for (int j = 0; j < kRadix; ++j) {
    if constexpr (kPart == 1) {
      out[j] = in[j * kStride];
    } else {
      transform<kPart>(in + j * kStride, out + j * kPart, roots);
    }
  }
  for (int k = 0; k < kPart; ++k) {
    Complex turned[kRadix] = {out[k]};
    for (int j = 1; j < kRadix; ++j) turned[j] = out[j * kPart + k] * roots[kStride * j * k];
    for (int q = 0; q < kRadix; ++q) {
      Complex sum = turned[0];
      for (int j = 1; j < kRadix; ++j) {
        const int64_t root = j * q % kRadix * (kSize / kRadix);
        sum = root == 0 ? sum + turned[j] : root == kSize / 2 ? sum - turned[j] : sum + turned[j] * roots[root];
      }
      out[q * kPart + k] = sum;
    }
  }
}

// Holds the power of each bin, for the frames of the real parts and for those of the imaginary parts.
using Powers = std::array<std::array<Lanes, kBins>, 2>;

Powers powers_of(std::span<const float> samples, int frames) {
  static const Tables tables;
  std::array<Complex, kSize> signal{}, spectrum;
  for (int frame = 0; frame < frames; ++frame) {
    for (int i = 0; i < kSize; ++i) {
      Lanes& part = frame < kLanes ? signal[i].real : signal[i].imaginary;
      part[frame % kLanes] = samples[frame * MelFilters::kHop + i] * tables.hann[i];
    }
  }
  transform<kSize>(signal.data(), spectrum.data(), tables.roots.data());
  // The spectrum of a real signal mirrors itself, which tells the two signals apart.
  Powers powers;
  for (int k = 0; k < kBins; ++k) {
    const Complex& mirrored = spectrum[(kSize - k) % kSize];
    const Complex sum = spectrum[k] + mirrored, difference = spectrum[k] - mirrored;
    powers[0][k] = (sum.real * sum.real + difference.imaginary * difference.imaginary) / 4;
    powers[1][k] = (sum.imaginary * sum.imaginary + difference.real * difference.real) / 4;
  }
  return powers;
}

// Slaney's scale is linear up to 1 kHz, which is 15 mels, and logarithmic above.
constexpr double kKneeHertz = 1000, kKneeMels = 15;
double log_per_mel() { return std::log(6.4) / 27; }

double hertz_of(double mels) {
  return mels < kKneeMels ? mels * kKneeHertz / kKneeMels : kKneeHertz * std::exp((mels - kKneeMels) * log_per_mel());
}

}  // namespace

MelFilters::MelFilters(int bands) : filters_(bands) {
  const double mels_per_band = (kKneeMels + std::log(kRate / 2.0 / kKneeHertz) / log_per_mel()) / (bands + 1);
  for (int band = 0; band < bands; ++band) {
    const double low = hertz_of(band * mels_per_band), peak = hertz_of((band + 1) * mels_per_band),
                 high = hertz_of((band + 2) * mels_per_band);
    Filter& filter = filters_[band];
    for (int bin = 0; bin < kBins; ++bin) {
      const double hertz = static_cast<double>(bin) * kRate / kSize;
      const double height = std::min((hertz - low) / (peak - low), (high - hertz) / (high - peak));
      if (height <= 0) continue;
      if (filter.weights.empty()) filter.first_bin = bin;
      filter.weights.push_back(static_cast<float>(height * 2 / (high - low)));  // Each triangle has an area of 1.
    }
  }
}

void MelFilters::apply(std::span<const float> samples, std::span<float> log_mels, std::span<float> decibels) const {
  constexpr int64_t kWork = 20'000;
  // By Parseval's theorem, this turns the power of half a spectrum into a mean square. Hann's own is 3/8.
  constexpr float kMeanSquare = 2 / (0.375F * kSize * kSize);
  constexpr int kFirstAudibleBin = 2;  // A constant offset in the samples falls into the bins below.
  for (int64_t first = 0; first < std::ssize(decibels); first += kFramesAtATime) {
    checkpoint(kWork);
    const int frames = static_cast<int>(std::min<int64_t>(kFramesAtATime, std::ssize(decibels) - first));
    const std::span<const float> own = samples.subspan(first * kHop, (frames - 1) * kHop + kSize);
    const bool is_padding = std::ranges::all_of(own, [](float sample) { return sample == 0; });
    const Powers powers = is_padding ? Powers{} : powers_of(own, frames);

    // Writes the logarithm of the sum of weight(i) times the power of bin first_bin + i, for each frame.
    const auto write_sums = [&](int first_bin, int bins, const auto& weight, float* to, int64_t pitch) {
      Lanes sums[2] = {};
      for (int i = 0; i < bins; ++i) {
        for (int half = 0; half < 2; ++half) sums[half] += weight(i) * powers[half][first_bin + i];
      }
      for (int frame = 0; frame < frames; ++frame) {
        to[frame * pitch] = std::log10(std::max(sums[frame / kLanes][frame % kLanes], kLeastPower));
      }
    };
    for (int band = 0; const Filter& filter : filters_) {
      const auto weight = [&](int i) { return filter.weights[i]; };
      write_sums(filter.first_bin, std::ssize(filter.weights), weight, &log_mels[first * bands() + band++], bands());
    }
    const auto even_weight = [](int) { return kMeanSquare; };
    write_sums(kFirstAudibleBin, kBins - kFirstAudibleBin, even_weight, &decibels[first], 1);
    for (float& level : decibels.subspan(first, frames)) level *= 10;
  }
}

}  // namespace cameo::tasks
