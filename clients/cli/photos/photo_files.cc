#include "clients/cli/photos/photo_files.h"

#include <algorithm>
#include <filesystem>

#include "clients/cli/inputs/inputs.h"
#include "clients/cli/terminal/terminal.h"
#include "clients/formats/bad_input.h"
#include "clients/formats/file.h"

namespace cameo::cli {
namespace {

namespace fs = std::filesystem;

bool is_other_picture(std::string_view extension) {
  constexpr std::string_view kExtensions[] = {".avif", ".bmp", ".gif", ".heic", ".heif", ".jxl", ".tif", ".tiff"};
  return std::ranges::count(kExtensions, extension) > 0;
}

std::vector<Photo> photos_in(const fs::path& folder, const fs::path& drawings) {
  std::vector<Photo> photos;
  size_t others = 0;
  for (auto entry = fs::recursive_directory_iterator(folder); entry != fs::end(entry); ++entry) {
    const fs::path& path = *entry;
    std::error_code absent;
    // macOS leaves a hidden ._NAME.jpg, which is no picture, beside each file on some disks.
    if (path.filename().string().starts_with('.') ||
        (entry->is_directory() && fs::equivalent(path, drawings, absent))) {
      entry.disable_recursion_pending();
    } else if (is_picture(extension_of(path)) && !entry->is_directory()) {
      photos.push_back({path, path.lexically_relative(folder)});
    } else if (is_other_picture(extension_of(path))) {
      ++others;
    }
  }
  if (others > 0) {
    print_to_stderr("warning", fmt::format("left out {} pictures in {} that are not JPEG, PNG or WebP; convert them",
                                           others, folder.string()));
  }
  std::ranges::sort(photos, {}, &Photo::path);
  return photos;
}

}  // namespace

bool is_picture(std::string_view extension) {
  return extension == ".jpg" || extension == ".jpeg" || extension == ".png" || extension == ".webp";
}

Photos find_photos(const InputOptions& options, const std::string& drawings) {
  Photos photos{.is_one_file = options.sources.size() == 1};
  for (const std::string& argument : options.sources) {
    const auto [input, path] = parse_source(argument);
    // Pictures for several inputs make one run of the graph.
    if (input != parse_source(options.sources.front()).name) return {};
    std::error_code absent;
    if (!fs::is_directory(path, absent)) {
      if (!is_picture(extension_of(path))) return {};
      photos.files.push_back({path, fs::path(path).filename()});
      continue;
    }
    if (fs::exists(fs::path(path) / "input_0.pb", absent)) return {};
    std::ranges::move(photos_in(path, drawings), std::back_inserter(photos.files));
    photos.is_one_file = false;
  }
  return photos;
}

}  // namespace cameo::cli
