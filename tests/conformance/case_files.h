#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cameo/model.h"

namespace cameo {

// A case's folder has model.onnx and test_data_set_0, test_data_set_1... in ONNX's test layout.

std::string data_set(const std::string& folder, int number);
std::vector<NamedTensor> read_inputs(const std::string& data_set, const Model& model);
// The result is empty if the data set has no outputs.
std::vector<Tensor> read_outputs(const std::string& data_set, const Model& model);

// A float may be off by `absolute`, plus `relative` times itself, plus `of_largest` times the largest in its tensor.
struct Tolerance {
  double absolute = 0;
  double relative = 0;
  double of_largest = 0;
};

// Throws an error that describes the first difference.
void compare(const std::vector<Tensor>& got, const std::vector<Tensor>& wanted, Tolerance tolerance);

// Calls `work`, and puts `label` before whatever it throws.
void labelled(const std::string& label, const std::function<void()>& work);

// Reads one folder from each line of the input, and answers with one line: "ok", or else what `check` threw.
void answer_for_each_folder(const std::function<void(const std::string& folder)>& check);

}  // namespace cameo
