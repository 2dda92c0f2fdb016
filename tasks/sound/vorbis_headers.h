#pragma once

#include <string_view>

namespace cameo::tasks {

// libsndfile 1.2.0 never frees the headers of a Vorbis file that it fails to open, so each damaged file would cost a
// server some memory for good. This returns whether an Ogg file is one of those. Another codec's file is not.
bool has_damaged_vorbis_headers(std::string_view ogg_file);

}  // namespace cameo::tasks
