#pragma once

#include <functional>
#include <vector>

#include "clients/cli/photos/photo_files.h"

namespace cameo::cli {

// Takes the bytes of some photos as the input "image". Its outputs have a row for each photo, or else an output "row"
// says which photo each entry is about. It is called on several threads at once.
using CallWithPhotos = std::function<std::vector<NamedTensor>(const NamedTensor& files)>;

// Gives the photos to `call` a few at a time, shows the progress, and prints, saves or draws the answers. A file that
// cannot be decoded is reported and left out, and this throws once the others' answers have been saved.
void run_photos(const std::vector<Photo>& photos, const CallWithPhotos& call, int threads,
                const OutputOptions& options);

}  // namespace cameo::cli
