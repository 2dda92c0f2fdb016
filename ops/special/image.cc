#include "ops/special/image.h"

#include <png.h>
#include <turbojpeg.h>
#include <webp/decode.h>

#include "ops/fail.h"
#include "ops/primitives/views.h"

namespace cameo {
namespace {

using Bytes = std::span<const uint8_t>;

[[noreturn]] void damaged(const char* format, const char* reason) {
  fail(ErrorCode::kInvalidInput, "the {} image cannot be decoded: {}", format, reason);
}

// A small file can hold a vast picture, so its header is judged first.
Tensor canvas(int64_t height, int64_t width, int64_t channels) {
  if (std::max(height, width) > DecodeImage::kLongestSide) {
    fail(ErrorCode::kInvalidInput, "a picture of {} x {} pixels is past the limit of {} on a side", width, height,
         DecodeImage::kLongestSide);
  }
  return {DType::kUint8, {height, width, channels}};
}

Tensor decode_jpeg(Bytes file) {
  const std::unique_ptr<void, int (*)(tjhandle)> decoder(tjInitDecompress(), tjDestroy);
  int width = 0, height = 0, subsampling = 0, colors = 0;
  if (tjDecompressHeader3(decoder.get(), file.data(), file.size(), &width, &height, &subsampling, &colors) != 0) {
    damaged("JPEG", tjGetErrorStr2(decoder.get()));
  }
  Tensor image = canvas(height, width, 3);
  if (tjDecompress2(decoder.get(), file.data(), file.size(), image.values<uint8_t>().data(), width, 0, height, TJPF_RGB,
                    TJFLAG_ACCURATEDCT | TJFLAG_LIMITSCANS) != 0) {
    damaged("JPEG", tjGetErrorStr2(decoder.get()));
  }
  return image;
}

Tensor decode_png(Bytes file) {
  png_image png{.version = PNG_IMAGE_VERSION};
  const std::unique_ptr<png_image, void (*)(png_imagep)> cleanup(&png, png_image_free);
  if (!png_image_begin_read_from_memory(&png, file.data(), file.size())) damaged("PNG", png.message);
  // Asked for three channels, the library would blend the image with a background.
  png.format = PNG_FORMAT_RGBA;
  png.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
  Tensor image = canvas(png.height, png.width, 4);
  if (!png_image_finish_read(&png, nullptr, image.data(), 0, nullptr)) damaged("PNG", png.message);
  return run_op(Slice{2, 0, 3}, {image})[0];
}

Tensor decode_webp(Bytes file) {
  int width = 0, height = 0;
  if (!WebPGetInfo(file.data(), file.size(), &width, &height)) damaged("WebP", "its header is damaged");
  Tensor image = canvas(height, width, 3);
  if (!WebPDecodeRGBInto(file.data(), file.size(), image.values<uint8_t>().data(), image.byte_size(), 3 * width)) {
    damaged("WebP", "it is damaged, cut off or animated");
  }
  return image;
}

}  // namespace

Types DecodeImage::infer(const Types& in, Symbols& symbols) const {
  expect(in[0].dtype == DType::kUint8 && in[0].rank() == 1, "expected the bytes of a file, not {}", to_string(in[0]));
  return {{DType::kUint8, {symbols.late(), symbols.late(), 3}}};
}

Tensors DecodeImage::produce(const Tensors& in) const {
  const Bytes file = in[0].values<uint8_t>();
  const std::string_view head(reinterpret_cast<const char*>(file.data()), file.size());
  if (head.starts_with("\xff\xd8")) return {decode_jpeg(file)};
  if (head.starts_with("\x89PNG")) return {decode_png(file)};
  if (head.starts_with("RIFF")) return {decode_webp(file)};
  fail(ErrorCode::kInvalidInput, "the image is not a JPEG, PNG or WebP file; convert it to one of these");
}

}  // namespace cameo
