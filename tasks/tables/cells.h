#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// These know how people and spreadsheets spell what is in a cell.
namespace cameo::tables {

// Returns whether the cell is empty, or one of the usual words for a missing value, such as NA.
bool is_missing(std::string_view cell);

// Returns whether the cell is a number in plain digits, with either decimal mark.
bool is_numeral(std::string_view cell);

// Returns whether a NumberReader can find a value in the cell, as it also does in "true", "inf" and full-width digits.
bool is_number(std::string_view cell);

// Returns the text in one letter case and one form of each character, so that what looks alike compares equal.
std::string folded(std::string_view text);

// Reads the numbers of one table, which all have the same decimal mark. An error says what is wrong with the cell.
class NumberReader {
 public:
  // A mark of 0 is unknown so far. A table with commas between its cells `leans_to_point`.
  explicit NumberReader(char mark, bool leans_to_point = false) : mark_(mark), leans_to_point_(leans_to_point) {}

  bool knows_mark() const { return mark_ != 0; }

  // Learns the mark from a cell that can be read with only one of the two.
  void learn_from(std::string_view cell);

  // Settles on the point if the table leans to it, and the cell has one.
  void prefer_point_in(std::string_view cell);

  // A missing value is NaN.
  double real(std::string_view cell) const;
  int64_t whole(std::string_view cell) const;

 private:
  std::string plain(std::string_view cell) const;

  char mark_;
  bool leans_to_point_;
};

// Reads cells as texts for an input. It trims them and composes their accents, unless the model knows them otherwise.
class TextReader {
 public:
  // `categories` are the texts that the model's encoders know, if it has any.
  explicit TextReader(std::set<std::string> categories = {});

  // The model would quietly count PARIS as unknown, so a cell that only looks like a category is read as that one.
  // But this throws if the model has categories that look alike, since the spelling then means something.
  std::string read(std::string_view cell) const;

 private:
  bool knows(std::string_view text) const;

  std::vector<std::string> categories_;  // These are sorted.

  // This is sorted too, and has the hash of each category's look, with its index. A model may know a million texts,
  // and most are never sent a table, so it holds no copies.
  std::vector<std::pair<size_t, size_t>> by_look_;
  bool has_look_alikes_ = false;
};

// Throws unless the cell is UTF-8.
void check_encoding(std::string_view cell);

}  // namespace cameo::tables
