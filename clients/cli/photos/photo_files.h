#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "clients/cli/options.h"

namespace cameo::cli {

bool is_picture(std::string_view extension);

struct Photo {
  std::string path;
  std::string name;  // This is the path inside the folder that was given, or else the file's name.
};

// Holds the photos that a command was given.
struct Photos {
  std::vector<Photo> files;
  bool is_one_file = false;  // A folder that happens to hold one photo does not count.
};

// Lists the photos that -i names, and those in and below its folders. Returns none unless that is all that it names.
// `drawings` is a folder to leave out.
Photos find_photos(const InputOptions& options, const std::string& drawings);

}  // namespace cameo::cli
