#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "cameo/model_info.h"
#include "cameo/tensor.h"
#include "tasks/pictures/preprocessing.h"

namespace cameo {

// Describes how a picture is laid out in an input: channels first or last, in colour or grey. Any other axis is a batch
// of one.
class PictureLayout {
 public:
  // Throws if the port cannot hold a picture. `dimensions` gives sizes to its open axes, by name.
  PictureLayout(const Port& port, const std::map<std::string, int64_t>& dimensions);

  // An open side is -1.
  Size size() const { return {shape_[height_axis_], shape_[height_axis_ + 1]}; }
  bool takes(Size picture) const;
  bool is_grey() const { return channel_axis_ < 0 || shape_[channel_axis_] == 1; }

  // Resizes and normalizes upright pixels, and returns them as float32 in this layout. `steps` must be complete.
  Tensor tensor_of(const Tensor& pixels, const Preprocessing& steps) const;

 private:
  std::vector<int64_t> shape_;
  int height_axis_ = 0;    // The width is the next axis.
  int channel_axis_ = -1;  // -1 means that there is none.
};

}  // namespace cameo
