#include "engine/codecs/image_file.h"

// jpeglib.h does not include what it needs.
#include <cstdio>

#include <jpeglib.h>
#include <png.h>
#include <webp/decode.h>
#include <webp/demux.h>

#include <algorithm>
#include <charconv>
#include <csetjmp>
#include <exception>
#include <memory>

#include "cameo/memory.h"
#include "ops/fail.h"
#include "ops/media/image.h"
#include "ops/resources/stop.h"

namespace cameo {
namespace {

using namespace std::string_view_literals;

constexpr int kColours = 3;
constexpr int64_t kWorkPerPixel = 5;

[[noreturn]] void damaged(const char* format, std::string_view reason) {
  fail(ErrorCode::kInvalidInput, "the {} image cannot be decoded: {}", format, reason);
}

// Allocates the pixels. A small file can hold a vast picture, so the size in its header is checked first.
Tensor canvas(DType dtype, int64_t height, int64_t width, int64_t channels) {
  if (std::max(height, width) > DecodeImage::kLongestSide) {
    fail(ErrorCode::kInvalidInput, "a picture of {} x {} pixels is past the limit of {} on a side", width, height,
         DecodeImage::kLongestSide);
  }
  return {dtype, {height, width, channels}};
}

// libjpeg and libpng report an error by a longjmp, so the code that calls them must hold nothing that has a destructor.
struct Escape {
  template <typename Calls>
  bool attempt(const Calls& calls) {
    if (setjmp(place) != 0) {
      if (stop) std::rethrow_exception(stop);
      return false;
    }
    calls();
    return true;
  }

  // This is a checkpoint for the libraries' callbacks, through which no exception may pass.
  void check(int64_t work) {
    try {
      checkpoint(work);
    } catch (...) {
      stop = std::current_exception();
    }
    if (stop) leave("");
  }

  [[noreturn]] void leave(const char* message) {
    std::snprintf(reason, sizeof reason, "%s", message);
    std::longjmp(place, 1);
  }

  std::jmp_buf place;
  char reason[JMSG_LENGTH_MAX];
  std::exception_ptr stop;
};

class JpegDecoder {
 public:
  JpegDecoder() {
    jpeg_.client_data = &escape_;
    jpeg_.err = jpeg_std_error(&errors_);
    errors_.error_exit = [](j_common_ptr jpeg) {
      char message[JMSG_LENGTH_MAX];
      jpeg->err->format_message(jpeg, message);
      leave(jpeg->client_data, message);
    };
    // Its warnings are ignored, since they only concern what it can read past, such as stray bytes.
    errors_.output_message = [](j_common_ptr) {};
    progress_.progress_monitor = [](j_common_ptr jpeg) {
      constexpr int kMostScans = 500;  // Each scan costs a pass over the picture, and encoders write about ten.
      const jpeg_decompress_struct& state = *reinterpret_cast<j_decompress_ptr>(jpeg);
      if (state.input_scan_number > kMostScans) leave(jpeg->client_data, "it has over 500 scans");
      static_cast<Escape*>(jpeg->client_data)->check(kWorkPerPixel * state.image_width);
    };
  }
  JpegDecoder(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&jpeg_); }

  // libjpeg allocates with malloc, so its large blocks are reserved here.
  ImageFile decode(std::string_view file) {
    // Each APP1 marker is copied, behind a header of its own.
    constexpr size_t kBytesPerMarker = 64;
    const MemoryReservation markers(file.size() + kBytesPerMarker * std::ranges::count(file, '\xe1'));
    call([&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_.progress = &progress_;
      jpeg_mem_src(&jpeg_, reinterpret_cast<const uint8_t*>(file.data()), file.size());
      // Left alone, the library would fill the rest of the picture with grey.
      jpeg_.src->fill_input_buffer = [](j_decompress_ptr jpeg) -> boolean {
        leave(jpeg->client_data, "it is cut off");
      };
      jpeg_save_markers(&jpeg_, JPEG_APP0 + 1, UINT16_MAX);
      jpeg_read_header(&jpeg_, TRUE);
    });
    ImageFile image{canvas(DType::kUint8, jpeg_.image_height, jpeg_.image_width, kColours)};
    read_metadata(image);

    const MemoryReservation coefficients(coefficient_bytes());
    const bool is_ink = jpeg_.out_color_space == JCS_CMYK;
    if (!is_ink) jpeg_.out_color_space = JCS_RGB;
    std::vector<uint8_t> inks(4 * jpeg_.image_width);
    call([&] {
      jpeg_start_decompress(&jpeg_);
      while (jpeg_.output_scanline < jpeg_.output_height) {
        uint8_t* row = &image.pixels.values<uint8_t>()[size_t{jpeg_.output_scanline} * jpeg_.output_width * kColours];
        uint8_t* target = is_ink ? inks.data() : row;
        jpeg_read_scanlines(&jpeg_, &target, 1);
        if (is_ink) colours_from_inks(inks, row);
      }
    });
    return image;
  }

 private:
  [[noreturn]] static void leave(void* escape, const char* message) { static_cast<Escape*>(escape)->leave(message); }

  template <typename Calls>
  void call(const Calls& calls) {
    if (!escape_.attempt(calls)) damaged("JPEG", escape_.reason);
  }

  // A file with several scans is kept whole, as coefficients, until its last scan has been read.
  size_t coefficient_bytes() {
    if (!jpeg_has_multiple_scans(&jpeg_)) return 0;
    size_t blocks = 0;
    for (const jpeg_component_info& component : std::span(jpeg_.comp_info, jpeg_.num_components)) {
      blocks += size_t{component.width_in_blocks} * component.height_in_blocks;
    }
    return blocks * sizeof(JBLOCK);
  }

  // CMYK is stored inverted, by Adobe's convention, so 255 means no ink.
  static void colours_from_inks(std::span<const uint8_t> inks, uint8_t* colours) {
    for (size_t i = 0; i < inks.size(); i += 4) {
      for (int c = 0; c < kColours; ++c) *colours++ = (inks[i + c] * inks[i + 3] + 127) / 255;
    }
  }

  void read_metadata(ImageFile& image) const {
    for (jpeg_saved_marker_ptr marker = jpeg_.marker_list; marker; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with("Exif\0\0"sv) && image.exif.empty()) image.exif = data;
      if (data.starts_with("http://ns.adobe.com/xap/1.0/\0"sv)) image.xmp = data;
    }
  }

  Escape escape_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  jpeg_decompress_struct jpeg_{};
};

// ImageMagick and exiv2 put EXIF in a PNG's text: three lines of heading, then the bytes in hexadecimal.
std::string bytes_of_raw_profile(std::string_view text) {
  for (int line = 0; line < 3; ++line) text.remove_prefix(text.find('\n') + 1);
  std::string digits(text), bytes;
  std::erase(digits, '\n');
  for (size_t i = 0; i + 1 < digits.size(); i += 2) {
    uint8_t byte = 0;
    std::from_chars(&digits[i], &digits[i + 2], byte, 16);
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

class PngDecoder {
 public:
  PngDecoder() = default;
  PngDecoder(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  ImageFile decode(std::string_view file) {
    if (!png_ || !info_) throw std::bad_alloc();
    call([&] {
      png_set_read_fn(png_, &file, read);
      png_set_read_status_fn(png_, after_row);
      keep_only_text_and_exif();
      png_read_info(png_, info_);
    });
    const bool is_deep = png_get_bit_depth(png_, info_) == 16 && png_get_color_type(png_, info_) == PNG_COLOR_TYPE_GRAY;
    const int64_t height = png_get_image_height(png_, info_), width = png_get_image_width(png_, info_);
    ImageFile image{is_deep ? canvas(DType::kUint16, height, width, 1)
                            : canvas(DType::kUint8, height, width, kColours)};

    std::vector<png_bytep> rows(height);
    const size_t row_bytes = image.pixels.byte_size() / height;
    for (int64_t i = 0; i < height; ++i) rows[i] = reinterpret_cast<png_bytep>(image.pixels.data() + i * row_bytes);
    call([&] {
      is_deep ? png_set_swap(png_) : ask_for_colour_bytes();
      png_read_image(png_, rows.data());
    });
    // Metadata may follow the pixels, which are whole even if that part is not.
    escape_.attempt([&] { png_read_end(png_, info_); });
    read_metadata(image);
    return image;
  }

 private:
  static void read(png_structp png, png_bytep bytes, size_t size) {
    std::string_view& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
    if (size > rest.size()) png_error(png, "it is cut off");
    rest.remove_prefix(rest.copy(reinterpret_cast<char*>(bytes), size));
  }

  static void after_row(png_structp png, png_uint_32 /*row*/, int /*pass*/) {
    // libpng does not tell this callback the width, so each row counts as the widest.
    static_cast<Escape*>(png_get_error_ptr(png))->check(kWorkPerPixel * DecodeImage::kLongestSide);
  }

  template <typename Calls>
  void call(const Calls& calls) {
    if (!escape_.attempt(calls)) damaged("PNG", escape_.reason);
  }

  void keep_only_text_and_exif() {
    constexpr png_byte kKept[] = "eXIf\0iTXt\0tEXt\0zTXt";
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_AS_DEFAULT, kKept, 4);
    // Text may be compressed and expand greatly, so chunks past these limits are skipped.
    png_set_chunk_cache_max(png_, 64);
    png_set_chunk_malloc_max(png_, 1 << 20);
  }

  void ask_for_colour_bytes() {
    png_set_expand(png_);
    png_set_strip_16(png_);
    png_set_strip_alpha(png_);
    png_set_gray_to_rgb(png_);
  }

  void read_metadata(ImageFile& image) const {
    png_textp texts = nullptr;
    const int count = png_get_text(png_, info_, &texts, nullptr);
    for (const png_text& entry : std::span(texts, count)) {
      if (entry.key == "Raw profile type exif"sv) image.exif = bytes_of_raw_profile(entry.text);
      if (entry.key == "XML:com.adobe.xmp"sv) image.xmp = entry.text;
    }
    png_bytep exif = nullptr;
    if (png_uint_32 size = 0; png_get_eXIf_1(png_, info_, &size, &exif) != 0) image.exif.assign(exif, exif + size);
  }

  Escape escape_{};
  // libpng allocates with operator new here, so that its memory counts against the limit like all the rest.
  png_structp png_ = png_create_read_struct_2(
      PNG_LIBPNG_VER_STRING, &escape_,
      [](png_structp png, const char* message) { static_cast<Escape*>(png_get_error_ptr(png))->leave(message); },
      [](png_structp, const char* /*warning*/) {}, nullptr,
      [](png_structp, png_alloc_size_t bytes) { return ::operator new(bytes, std::nothrow); },
      [](png_structp, void* block) { ::operator delete(block); });
  png_infop info_ = png_create_info_struct(png_);
};

std::string webp_chunk(const WebPDemuxer* file, const char* name) {
  WebPChunkIterator found;
  if (!WebPDemuxGetChunk(file, name, 1, &found)) return "";
  std::string bytes(found.chunk.bytes, found.chunk.bytes + found.chunk.size);
  WebPDemuxReleaseChunkIterator(&found);
  return bytes;
}

// Decodes a frame into its place in `pixels`. The decoder gets the bytes a few at a time, with a checkpoint in between.
void decode_webp_frame(const WebPIterator& frame, Tensor& pixels) {
  constexpr size_t kBytesAtATime = 1 << 14;
  constexpr int64_t kWorkPerByte = 100;
  // A lossless frame, or a lossy one's alpha, is held whole in a form of its own.
  const MemoryReservation scratch(size_t{6} * frame.width * frame.height);
  const int64_t stride = kColours * pixels.shape()[1];
  const std::span<uint8_t> target =
      pixels.values<uint8_t>().subspan(frame.y_offset * stride + frame.x_offset * kColours);
  const std::unique_ptr<WebPIDecoder, void (*)(WebPIDecoder*)> decoder(
      WebPINewRGB(MODE_RGB, target.data(), target.size(), static_cast<int>(stride)), WebPIDelete);
  if (!decoder) throw std::bad_alloc();
  VP8StatusCode status = VP8_STATUS_SUSPENDED;
  for (size_t given = 0; status == VP8_STATUS_SUSPENDED && given < frame.fragment.size;) {
    checkpoint(kWorkPerByte * kBytesAtATime);
    given = std::min(given + kBytesAtATime, frame.fragment.size);
    status = WebPIUpdate(decoder.get(), frame.fragment.bytes, given);
  }
  if (status != VP8_STATUS_OK) damaged("WebP", "it is damaged or cut off");
}

ImageFile decode_webp(std::string_view file) {
  const WebPData data{reinterpret_cast<const uint8_t*>(file.data()), file.size()};
  int width = 0, height = 0;
  if (!WebPGetInfo(data.bytes, data.size, &width, &height)) damaged("WebP", "its header is damaged");
  Tensor pixels = canvas(DType::kUint8, height, width, kColours);

  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> chunks(WebPDemux(&data), WebPDemuxDelete);
  WebPIterator frame{};
  const std::unique_ptr<WebPIterator, void (*)(WebPIterator*)> release(&frame, WebPDemuxReleaseIterator);
  if (!chunks || !WebPDemuxGetFrame(chunks.get(), 1, &frame) || frame.x_offset + frame.width > width ||
      frame.y_offset + frame.height > height) {
    damaged("WebP", "it is damaged or cut off");
  }
  // The first frame of an animation may cover only a part of the picture.
  if (frame.width < width || frame.height < height) std::ranges::fill(pixels.values<uint8_t>(), 0);
  decode_webp_frame(frame, pixels);
  return {pixels, webp_chunk(chunks.get(), "EXIF"), webp_chunk(chunks.get(), "XMP ")};
}

}  // namespace

ImageFile decode_image_file(std::string_view file) {
  if (file.starts_with("\xff\xd8")) return JpegDecoder().decode(file);
  if (file.starts_with("\x89PNG")) return PngDecoder().decode(file);
  if (file.starts_with("RIFF")) return decode_webp(file);
  fail(ErrorCode::kInvalidInput, "the image is not a JPEG, PNG or WebP file; convert it to one of these");
}

Tensor decode_rgb(std::string_view file) {
  Tensor pixels = decode_image_file(file).pixels;
  if (pixels.dtype() == DType::kUint8) return pixels;

  // ONNX's reference has Pillow turn 16-bit grey into bytes, which clips it.
  Tensor colours(DType::kUint8, {pixels.shape()[0], pixels.shape()[1], 3});
  uint8_t* next = colours.values<uint8_t>().data();
  for_each_piece(0, pixels.size(), [&](int64_t first, int64_t last) {
    for (const uint16_t level : pixels.values<uint16_t>().subspan(first, last - first)) {
      next = std::fill_n(next, 3, std::min<int>(level, UINT8_MAX));
    }
  });
  return colours;
}

}  // namespace cameo
