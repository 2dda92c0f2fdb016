#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "cameo/model_info.h"
#include "cameo/tensor.h"

namespace cameo {

namespace server {
class JsonWriter;
}

// Writes JSON whose nesting follows that of the calls:
//
//   json.object([&] { json.key("runs").value(3); });
class JsonBuilder {
 public:
  JsonBuilder();
  ~JsonBuilder();

  void object(const std::function<void()>& write_members);
  void array(const std::function<void()>& write_entries);
  JsonBuilder& key(std::string_view name);

  // Writes an array with an object for each item.
  template <typename Item, typename WriteMembers>
  void objects(const std::vector<Item>& items, const WriteMembers& write_members) {
    array([&] {
      for (const Item& item : items) object([&] { write_members(item); });
    });
  }

  void null() { literal("null"); }
  void value(std::string_view text);
  void value(double number);
  void value(std::same_as<bool> auto truth) { literal(truth ? "true" : "false"); }
  void value(std::signed_integral auto number) { literal(std::to_string(number)); }

  // Writes a tensor in the forms that json_reader.h reads, with NaN and the infinities unquoted. If the port has
  // labels, each row of the last axis becomes an object with those keys.
  void value(const Tensor& tensor, const Port& port = {});

  // Writes text that is JSON already.
  void literal(std::string_view text);

  // Returns the JSON, with a newline at its end.
  std::string text() const;

 private:
  std::unique_ptr<server::JsonWriter> writer_;
};

}  // namespace cameo
