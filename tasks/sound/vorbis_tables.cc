// The layout is that of sections 3.2.1, 4.2.4, 6.2.1, 7.2.2 and 8.6.1 of the Vorbis I specification. The sizes in
// memory are those of libvorbis 1.3.7, which also checks all that is skipped here.

#include "tasks/sound/vorbis_tables.h"

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "tasks/sound/decoder.h"

namespace cameo::tasks {
namespace {

// libvorbis's own encoder writes codebooks of up to 6,561 entries.
constexpr uint64_t kMaxEntries = 1 << 16;
constexpr uint64_t kMaxTableBytes = 16 << 20;

// Reads numbers that start at the lowest bit of each byte.
class Bits {
 public:
  explicit Bits(std::string_view bytes) : bytes_(bytes) {}

  void skip(uint64_t count) {
    position_ += count;
    if (position_ > 8 * bytes_.size()) reject_as_damaged();
  }

  uint64_t read(uint64_t count) {
    const uint64_t first = position_;
    skip(count);
    uint64_t number = 0;
    for (uint64_t bit = position_; bit-- > first;) number = number << 1 | (bytes_[bit / 8] >> bit % 8 & 1);
    return number;
  }

  bool flag() { return read(1) != 0; }

 private:
  std::string_view bytes_;
  uint64_t position_ = 0;
};

// Each entry is a code word that stands for a vector with this many dimensions.
struct Codebook {
  uint64_t dimensions = 0;
  uint64_t entries = 0;
};

// Returns the greatest number whose power of `dimensions` is at most `entries`.
uint64_t lattice_side(const Codebook& book) {
  if (book.dimensions == 1) return book.entries;
  const auto fits = [&](uint64_t side) {
    uint64_t points = 1;
    for (uint64_t i = 0; i < book.dimensions && points <= book.entries; ++i) points *= side;
    return points <= book.entries;
  };
  uint64_t side = 0;
  while (fits(side + 1)) ++side;
  return side;
}

void skip_code_lengths(Bits& bits, uint64_t entries) {
  if (const bool is_ordered = bits.flag(); is_ordered) {
    bits.skip(5);
    for (uint64_t done = 0; done < entries;) done += bits.read(std::bit_width(entries - done));
  } else if (const bool is_sparse = bits.flag(); is_sparse) {
    for (uint64_t i = 0; i < entries; ++i) bits.skip(bits.flag() ? 5 : 0);
  } else {
    bits.skip(5 * entries);
  }
}

Codebook read_codebook(Bits& bits, uint64_t& bytes) {
  bits.skip(24);
  const Codebook book{.dimensions = bits.read(16), .entries = bits.read(24)};
  if (book.entries > kMaxEntries) reject("the Vorbis file has a codebook of over {} entries", kMaxEntries);
  skip_code_lengths(bits, book.entries);
  bytes += 2048 + 16 * book.entries;

  const uint64_t lookup = bits.read(4);
  if (lookup == 0) return book;
  if (book.dimensions == 0) reject_as_damaged();  // libvorbis would search for the side of its lattice for ever.
  bits.skip(64);
  const uint64_t value_bits = bits.read(4) + 1;
  const uint64_t values = lookup == 1 ? lattice_side(book) : book.entries * book.dimensions;
  bits.skip(1 + values * value_bits);
  bytes += sizeof(long) * values + sizeof(float) * book.entries * book.dimensions;
  return book;
}

void skip_floor(Bits& bits) {
  if (bits.read(16) == 0) {
    bits.skip(8 + 16 + 16 + 6 + 8);
    return bits.skip(8 * (bits.read(4) + 1));
  }
  std::vector<uint64_t> class_of_partition(bits.read(5));
  uint64_t classes = 0;
  for (uint64_t& its_class : class_of_partition) {
    its_class = bits.read(4);
    classes = std::max(classes, its_class + 1);
  }
  std::array<uint64_t, 16> dimensions{};
  for (uint64_t i = 0; i < classes; ++i) {
    dimensions[i] = bits.read(3) + 1;
    const uint64_t subclass_bits = bits.read(2);
    bits.skip((subclass_bits > 0 ? 8 : 0) + (8 << subclass_bits));
  }
  bits.skip(2);
  const uint64_t range_bits = bits.read(4);
  for (const uint64_t its_class : class_of_partition) bits.skip(dimensions[its_class] * range_bits);
}

// Returns the index of the residue's codebook of classes.
uint64_t read_residue(Bits& bits) {
  bits.skip(16 + 3 * 24);
  const uint64_t classes = bits.read(6) + 1, book = bits.read(8);
  uint64_t books = 0;
  for (uint64_t i = 0; i < classes; ++i) {
    books += std::popcount(bits.read(3));
    if (bits.flag()) books += std::popcount(bits.read(5));
  }
  bits.skip(8 * books);
  return book;
}

}  // namespace

size_t vorbis_table_bytes(std::string_view setup_header) {
  constexpr uint64_t kFloorBytes = 40 << 10, kResidueBytes = 12 << 10;
  Bits bits(setup_header);
  bits.skip(8 * std::string_view("\5vorbis").size());
  uint64_t bytes = 0;
  std::vector<Codebook> books(bits.read(8) + 1);
  for (Codebook& book : books) book = read_codebook(bits, bytes);
  bits.skip(16 * (bits.read(6) + 1));  // These are placeholders, which no version uses.
  for (uint64_t floors = bits.read(6) + 1; floors > 0; --floors, bytes += kFloorBytes) skip_floor(bits);
  for (uint64_t residues = bits.read(6) + 1; residues > 0; --residues, bytes += kResidueBytes) {
    const uint64_t index = read_residue(bits);
    if (index >= books.size()) reject_as_damaged();
    // Each residue makes a list of classes for each entry of that codebook, in an allocation of its own.
    bytes += books[index].entries * (40 + sizeof(int) * books[index].dimensions);
  }
  if (bytes > kMaxTableBytes) {
    reject("the Vorbis file's tables would take {} MiB, but the limit is {}", (bytes >> 20) + 1, kMaxTableBytes >> 20);
  }
  return bytes;
}

}  // namespace cameo::tasks
