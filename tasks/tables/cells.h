#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>

// These know how people and spreadsheets spell what is in a cell.
namespace cameo::tables {

// Returns whether the cell is empty, or one of the usual words for a missing value, such as NA.
bool is_missing(std::string_view cell);

// Returns whether the cell is a number with either decimal mark.
bool is_number(std::string_view cell);

// Returns the text in one letter case and one form of each character, so that what looks alike compares equal.
std::string folded(std::string_view text);

// Reads the numbers of one table, which all have the same decimal mark. An error says what is wrong with the cell.
class NumberReader {
 public:
  // A mark of 0 is unknown so far.
  explicit NumberReader(char mark) : mark_(mark) {}

  bool knows_mark() const { return mark_ != 0; }

  // Learns the mark from a cell that can be read with only one of the two.
  void learn_from(std::string_view cell);

  // Settles on the point if the cell could have one there.
  void prefer_point_in(std::string_view cell);

  // A missing value is NaN.
  double real(std::string_view cell) const;
  int64_t whole(std::string_view cell) const;

 private:
  std::string plain(std::string_view cell) const;

  char mark_;
};

// Reads cells as texts for an input. It trims them and composes their accents, unless the model knows them otherwise.
class TextReader {
 public:
  // `categories` are the texts that the model's encoders know, if it has any.
  explicit TextReader(std::set<std::string> categories = {});

  // Throws if the cell is no category but looks like one, since the model would quietly count it as unknown.
  std::string read(std::string_view cell) const;

 private:
  std::set<std::string, std::less<>> categories_;
  std::unordered_map<std::string, std::string> by_clean_form_;
  std::unordered_map<std::string, std::string> by_look_;
};

// Throws unless the cell is UTF-8.
void check_encoding(std::string_view cell);

}  // namespace cameo::tables
