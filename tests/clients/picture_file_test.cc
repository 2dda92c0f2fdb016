// The decoded pixels are compared with Pillow's in tests/e2e/cli.

#include "clients/formats/picture_file.h"

#include <gtest/gtest.h>
#include <webp/encode.h>

#include <algorithm>
#include <random>

#include "engine/codecs/image_file.h"
#include "tasks/support/errors.h"

namespace cameo {
namespace {

constexpr int kSide = 512;

std::string encode_webp(const Tensor& pixels) {
  uint8_t* bytes = nullptr;
  const size_t size = WebPEncodeRGB(pixels.values<uint8_t>().data(), kSide, kSide, 3 * kSide, 90, &bytes);
  std::string file(bytes, bytes + size);
  WebPFree(bytes);
  return file;
}

TEST(PictureFile, DecodingCanBeStoppedPartway) {
  Tensor noise(DType::kUint8, {kSide, kSide, 3});
  std::ranges::generate(noise.values<uint8_t>(), std::minstd_rand());
  for (const std::string& file : {encode_jpeg(noise), encode_png(noise), encode_webp(noise)}) {
    int checks = 0;
    const std::optional<Error> error = attempt_unless([&] { return ++checks > 3; }, [&] { decode_image_file(file); });
    EXPECT_TRUE(error && error->code() == ErrorCode::kCancelled) << file.substr(1, 3);
    EXPECT_EQ(decode_image_file(file).pixels.shape(), noise.shape());
  }
}

}  // namespace
}  // namespace cameo
