#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "ops/op.h"

namespace cameo {

// A Constant is a tensor that is known at load. All plans of a model share it, and with it whatever has been made from
// it, so each weight is read, folded and packed once, and its packed form is usually the only copy.
class Constant {
 public:
  using Loader = std::function<Tensor()>;

  explicit Constant(Tensor tensor);

  // Makes a constant for a weight that has not been read from its file yet.
  Constant(DType dtype, std::vector<int64_t> shape, Loader read);

  DType dtype() const { return dtype_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  int64_t size() const { return element_count(shape_); }

  // Returns the elements without keeping them. Unless they are held in memory, each call fetches them again.
  Tensor load();

  // Returns the elements, and holds them in memory from now on.
  Tensor hold();

  // Offers a rounded copy that has been made with a single load(). If nothing else wants the elements before detach(),
  // then that copy stands in for them afterwards, and the exact elements are never held.
  void offer_rounded(Loader rounded);

  // Says that some code which has not been compiled yet may want the exact elements.
  void keep_exact();

  // Makes the constant independent of its file, by reading the elements if nothing else can supply them.
  void detach();

  // Returns the packed form named `key`, which `pack` makes on the first call. If `unpack` is given, the elements are
  // recovered from that form when they are needed, and are not kept.
  template <typename T>
  std::shared_ptr<const T> packed(const std::string& key, const std::function<T(const Tensor&)>& pack,
                                  const std::function<Tensor(const T&)>& unpack = {}) {
    const Lock lock(*this);
    std::shared_ptr<const void>& form = forms_[key];
    if (!form) {
      auto made = std::make_shared<const T>(pack(load()));
      if (unpack) replace_with([made, unpack] { return unpack(*made); });
      form = std::move(made);
    }
    return std::static_pointer_cast<const T>(form);
  }

  // Returns the results of a pure op on constants. They are shared with any live plan that has folded the same op on
  // the same inputs.
  static std::vector<std::shared_ptr<Constant>> fold(const Op& op,
                                                     const std::vector<std::shared_ptr<Constant>>& inputs);

 private:
  // A thread must not pause for another request while it holds this lock, since that request could want the same
  // constant.
  struct Lock {
    explicit Lock(Constant& constant) : held(constant.mutex_) {}
    const std::scoped_lock<std::recursive_mutex> held;
    const PauseScope no_pause{nullptr};
  };

  void replace_with(Loader unpack);

  const DType dtype_;
  const std::vector<int64_t> shape_;
  const uint64_t id_;

  std::recursive_mutex mutex_;
  Tensor tensor_;
  Loader loader_;
  bool in_file_ = false;
  bool held_ = false;
  int64_t exact_uses_ = 0;
  Loader rounded_;
  std::map<std::string, std::shared_ptr<const void>> forms_;
  std::map<std::string, std::vector<std::weak_ptr<Constant>>> folds_;
};

using ConstantPtr = std::shared_ptr<Constant>;

}  // namespace cameo
