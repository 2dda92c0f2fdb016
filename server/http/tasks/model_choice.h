#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "server/http/route_table.h"
#include "tasks/support/json_view.h"

namespace cameo::server {

// Says which models a route can use.
struct Needs {
  std::vector<std::string_view> tasks;  // If this is empty, any task will do.
  bool only_a_tokenizer = false;
};

using ServeModel = std::function<void(const Exchange& exchange, const Servable& model, JsonView body)>;

// Returns a route's `serve`, which parses the body and finds the model: the one that the path or the body's "model"
// names, or else the only one that fits. If that must first be loaded on demand, `serve` is called on another thread.
// If the path names a model that takes files, a body that is no JSON object is such a file, and `body` is absent.
std::function<void(const Exchange&)> with_model(Needs needs, ServeModel serve);

// Calls `serve` with the model of that name or, if the name is empty, with the only one that fits.
void with_model_named(const Exchange& exchange, std::string name, const Needs& needs,
                      const std::function<void(const Exchange& exchange, const Servable& model)>& serve);

// Returns the name in the route's path, which is the field "name", with the field "rest" if it has two parts.
std::string name_in_path(const Exchange& exchange);

}  // namespace cameo::server
