#pragma once

#include <string>
#include <string_view>

#include "engine/executors/plugins/device.h"

// These functions find what the plug-ins of this process offer. Those in the installation's folder are loaded only when
// a name is not found without them, since a GPU's libraries take long to load.
namespace cameo {

// Returns the device called "NAME" or "NAME:NUMBER", and opens it the first time. The name "gpu" means the first
// executor whose device is a GPU. Throws if there is no such device, or it does not open.
const Device& open_device(const std::string& name);

// Returns null if no plug-in defines the operator.
const cameo_operator* find_custom_operator(std::string_view domain, std::string_view name);

}  // namespace cameo
