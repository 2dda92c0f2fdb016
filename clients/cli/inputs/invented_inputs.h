#pragma once

#include <map>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "cameo/model.h"

namespace cameo::cli {

// Makes up the inputs that the user did not give, the same on every run.
class InputInventor {
 public:
  // An open dimension takes its size from `dimensions`, else from a given input that has its name, else it is 1.
  InputInventor(const std::vector<Port>& ports, const std::vector<NamedTensor>& given,
                const std::map<std::string, int64_t>& dimensions);

  std::vector<int64_t> shape_for(const Port& port) const;

  // Floats lie between 0 and 1. Integers are 0 or 1, which every mask and every embedding table accepts.
  Tensor value_for(const Port& port);

 private:
  int64_t size_named(std::string_view name) const;

  std::map<std::string, int64_t, std::less<>> sizes_;
  std::mt19937 generator_;
};

}  // namespace cameo::cli
