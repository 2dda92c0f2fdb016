#pragma once

#include <string>
#include <string_view>

#include "engine/executors/plugins/device.h"

// The plug-ins of this process. Those of the install's folder are loaded only when a name is not found without them,
// since a GPU's libraries take long to load.
namespace cameo {

// By "NAME", "NAME:NUMBER", or "gpu" for the first executor whose device is one. Opens it the first time. Throws if
// there is none or it does not open.
const Device& open_device(const std::string& name);

// Null if there is none.
const cameo_operator* find_custom_operator(std::string_view domain, std::string_view name);

}  // namespace cameo
