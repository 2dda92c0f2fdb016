#include "clients/cli/photos/drawing.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <ranges>

#include "tasks/pictures/orientation.h"

namespace cameo::cli {
namespace {

using Colour = std::array<uint8_t, 3>;

// White captions can be read on all of these.
constexpr Colour kColours[] = {{215, 38, 61},  {0, 110, 200}, {20, 140, 60},  {200, 100, 0},
                               {130, 60, 190}, {0, 135, 140}, {195, 40, 145}, {110, 110, 20}};
constexpr Colour kWhite = {255, 255, 255};

// A glyph is this many dots high, and as wide with its gap.
constexpr int64_t kDots = 6;
constexpr size_t kGlyphsPerLine = 13;
constexpr std::string_view kCharacters = "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_";
// clang-format off
constexpr std::string_view kFont[][kDots] = {
    {" ##   ###    ###  ###   ####  ####   ###  #  #   ###     #  #  #  #     #   # ",
     "#  #  #  #  #     #  #  #     #     #     #  #    #      #  # #   #     ## ## ",
     "#  #  ###   #     #  #  ###   ###   #     ####    #      #  ##    #     # # # ",
     "####  #  #  #     #  #  #     #     # ##  #  #    #      #  # #   #     #   # ",
     "#  #  #  #  #     #  #  #     #     #  #  #  #    #   #  #  #  #  #     #   # ",
     "#  #  ###    ###  ###   ####  #      ###  #  #   ###   ##   #  #  ####  #   # "},
    {"#   #  ##   ###    ##   ###    ###  ##### #  #  #   # #   # #   # #   # ####  ",
     "##  # #  #  #  #  #  #  #  #  #       #   #  #  #   # #   #  # #   # #     #  ",
     "# # # #  #  #  #  #  #  #  #   ##     #   #  #  #   # #   #   #     #     #   ",
     "#  ## #  #  ###   #  #  ###      #    #   #  #   # #  # # #   #     #    #    ",
     "#   # #  #  #     # ##  # #      #    #   #  #   # #  ## ##  # #    #   #     ",
     "#   #  ##   #      ## # #  #  ###     #    ##     #   #   # #   #   #   ####  "},
    {" ##     #   ###   ###   #  #  ####   ##   ####   ##    ##                     ",
     "#  #   ##      #     #  #  #  #     #        #  #  #  #  #                    ",
     "# ##    #      #   ##   #  #  ###   ###     #    ##   #  #                    ",
     "## #    #    ##      #  ####     #  #  #    #   #  #   ###        ####        ",
     "#  #    #   #        #     #     #  #  #   #    #  #     #   ##               ",
     " ##    ###  ####  ###      #  ###    ##    #     ##    ##    ##         ####  "},
};
// clang-format on

Tensor in_colour(const Tensor& pixels) {
  if (pixels.dtype() == DType::kUint8) return pixels;
  Tensor colours(DType::kUint8, {pixels.shape()[0], pixels.shape()[1], 3});
  uint8_t* next = colours.values<uint8_t>().data();
  for (const uint16_t level : pixels.values<uint16_t>()) next = std::fill_n(next, 3, level >> 8);
  return colours;
}

class Canvas {
 public:
  // Lines and letters grow with the photo, so that they look alike whenever it is shown whole.
  explicit Canvas(Tensor& pixels)
      : levels_(pixels.values<uint8_t>()),
        height_(pixels.shape()[0]),
        width_(pixels.shape()[1]),
        dot_(std::max(height_, width_) / 500 + 1) {}

  void draw(const Mark& mark) {
    const auto inside = [](float edge, int64_t side) {
      return edge > 0 ? std::lround(std::min<float>(edge, side)) : 0;
    };
    const int64_t left = inside(mark.box[0], width_), top = inside(mark.box[1], height_);
    const int64_t width = inside(mark.box[2], width_) - left, height = inside(mark.box[3], height_) - top;
    const Colour& colour = kColours[static_cast<size_t>(mark.class_id) % std::size(kColours)];
    for (const int64_t x : {left, left + width - dot_}) fill(x, top, dot_, height, colour);
    for (const int64_t y : {top, top + height - dot_}) fill(left, y, width, dot_, colour);

    const int64_t band_width = (kDots * std::ssize(mark.caption) + 1) * dot_, band_height = (kDots + 2) * dot_;
    const int64_t x = std::max<int64_t>(std::min(left, width_ - band_width), 0),
                  y = std::max<int64_t>(top - band_height, 0);
    fill(x, y, band_width, band_height, colour);
    for (int64_t i = 0; i < std::ssize(mark.caption); ++i) write(mark.caption[i], x + (kDots * i + 1) * dot_, y + dot_);
  }

 private:
  void fill(int64_t left, int64_t top, int64_t width, int64_t height, const Colour& colour) {
    for (int64_t y = std::max<int64_t>(top, 0); y < std::min(top + height, height_); ++y) {
      for (int64_t x = std::max<int64_t>(left, 0); x < std::min(left + width, width_); ++x) {
        std::ranges::copy(colour, &levels_[(y * width_ + x) * colour.size()]);
      }
    }
  }

  // A character that the font lacks leaves a gap.
  void write(unsigned char character, int64_t left, int64_t top) {
    const size_t glyph = kCharacters.find(static_cast<char>(std::toupper(character)));
    for (int64_t y = 0; y < kDots && glyph != std::string_view::npos; ++y) {
      const std::string_view dots = kFont[glyph / kGlyphsPerLine][y].substr(glyph % kGlyphsPerLine * kDots);
      for (int64_t x = 0; x < kDots; ++x) {
        if (dots[x] == '#') fill(left + x * dot_, top + y * dot_, dot_, dot_, kWhite);
      }
    }
  }

  const std::span<uint8_t> levels_;
  const int64_t height_;
  const int64_t width_;
  const int64_t dot_;
};

}  // namespace

Tensor with_marks(std::string_view file, const std::vector<Mark>& marks) {
  Tensor pixels = in_colour(upright(decode_image_file(file)));
  Canvas canvas(pixels);
  // The best comes first in the list, and must end up on top.
  for (const Mark& mark : std::views::reverse(marks)) canvas.draw(mark);
  return pixels;
}

}  // namespace cameo::cli
