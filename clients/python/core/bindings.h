#pragma once

#include <nanobind/nanobind.h>

// Each adds its classes to cameo._core. The package's users see only the Python code around them, and _core.pyi
// describes them.
namespace cameo::python {

void bind_model(nanobind::module_& module);
void bind_pipeline(nanobind::module_& module);

}  // namespace cameo::python
