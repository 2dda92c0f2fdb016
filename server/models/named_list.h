#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

namespace cameo::server {

// Holds a list of things that have a `name`, and finds each by that name in constant time. A name must not change once
// it has been added.
template <typename T>
class NamedList {
 public:
  T& add(T item) {
    positions_.emplace(item.name, items_.size());
    return items_.emplace_back(std::move(item));
  }

  // Returns null if nothing has the name.
  const T* find(const std::string& name) const {
    const auto found = positions_.find(name);
    return found == positions_.end() ? nullptr : &items_[found->second];
  }
  T* find(const std::string& name) { return const_cast<T*>(std::as_const(*this).find(name)); }

  size_t size() const { return items_.size(); }
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }

 private:
  std::vector<T> items_;
  std::unordered_map<std::string, size_t> positions_;
};

// A NameSet holds views of the names in a list, so the list must not change while the set is in use.
using NameSet = std::unordered_set<std::string_view>;

template <typename List, typename Name>
NameSet names_in(const List& list, Name name) {
  NameSet names;
  for (const auto& item : list) names.insert(std::invoke(name, item));
  return names;
}

}  // namespace cameo::server
