#pragma once

#include <string>
#include <vector>

#include "cameo/model.h"

namespace cameo {

// These read and write NumPy's .npz format: a ZIP archive, compressed or not, with one .npy file for each array.
std::vector<NamedTensor> read_npz(const std::string& path);
void write_npz(const std::string& path, const std::vector<NamedTensor>& arrays);

}  // namespace cameo
