#pragma once

#include <unordered_map>

#include "cameo/model.h"
#include "engine/graph/control.h"

namespace cameo {

// Finds a model's inputs and outputs by name, and checks a request against what the model declares.
class Ports {
 public:
  explicit Ports(ModelInfo info);

  const ModelInfo& info() const { return info_; }

  // Both throw for an unknown name, and suggest the nearest.
  int input_index(const std::string& name) const;
  int output_index(const std::string& name) const;

  // Returns the parameters of the main plan. It assumes that axes with the same name are equal, and that inputs with a
  // default are left out.
  std::vector<Parameter> parameters() const;

  // Points slots[i] at the tensor given for input i.
  void match(const std::vector<NamedTensor>& given, std::span<const Tensor*> slots) const;

  // Throws if an input is missing, or has the wrong type or shape.
  void check(std::span<const Tensor* const> slots) const;

 private:
  ModelInfo info_;
  std::unordered_map<std::string, int> inputs_;
  std::unordered_map<std::string, int> outputs_;
};

}  // namespace cameo
