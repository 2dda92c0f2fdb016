#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "cameo/model_info.h"
#include "cameo/tensor.h"
#include "clients/pictures/preprocessing.h"

namespace cameo {

// Where a picture lies in an input: channels first or last, in colour or grey. Any other axis is a batch of one.
class PictureLayout {
 public:
  // Throws if the port cannot hold a picture. `dimensions` gives sizes to its open axes, by name.
  PictureLayout(const Port& port, const std::map<std::string, int64_t>& dimensions);

  // An open side is -1.
  Size size() const { return {shape_[height_axis_], shape_[height_axis_ + 1]}; }
  bool takes(Size picture) const;
  bool is_grey() const { return channel_axis_ < 0 || shape_[channel_axis_] == 1; }

  // Takes upright pixels through steps that lack nothing, to float32 in this layout.
  Tensor tensor_of(const Tensor& pixels, const Preprocessing& steps) const;

 private:
  std::vector<int64_t> shape_;
  int height_axis_ = 0;    // the width follows it
  int channel_axis_ = -1;  // -1: there is none
};

}  // namespace cameo
