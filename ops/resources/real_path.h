#pragma once

#include <filesystem>

namespace cameo {

// Asks the kernel where a path leads. The part of the path that does not exist is kept as it is.
//
// std::filesystem::canonical reads each link as text, which goes wrong for a link into another container's files,
// /proc/PID/root/..., such as KServe makes for an oci:// image. The result may then be a path of that container, so use
// it to compare paths, and open the original.
std::filesystem::path real_path(const std::filesystem::path& path);

}  // namespace cameo
