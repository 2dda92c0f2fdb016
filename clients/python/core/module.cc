#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "bindings.h"
#include "call.h"
#include "cameo/devices.h"
#include "cameo/downloads.h"
#include "values.h"

namespace cameo::python {
namespace {

const char* exception_for(ErrorCode code) {
  switch (code) {
    case ErrorCode::kInvalidInput: return "InvalidArgument";
    case ErrorCode::kInvalidModel: return "InvalidGraph";
    case ErrorCode::kUnsupported: return "Unsupported";
    case ErrorCode::kNotFound: return "NoSuchFile";
    default: return "Fail";
  }
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object type = nb::module_::import_("cameo._errors").attr(exception_for(error.code()));
    PyErr_SetObject(type.ptr(), to_text(error.what()).ptr());
  }
}

void bind_options(nb::module_& module) {
  nb::enum_<Precision>(module, "Precision")
      .value("f32", Precision::kF32)
      .value("tf32", Precision::kTf32)
      .value("bf16", Precision::kBf16)
      .value("int8", Precision::kInt8);
  nb::class_<ModelOptions>(module, "ModelOptions")
      .def(nb::init<>())
      .def_rw("device", &ModelOptions::device)
      .def_rw("precision", &ModelOptions::precision)
      .def_rw("optimize", &ModelOptions::optimize)
      .def_rw("max_threads", &ModelOptions::max_threads);
}

nb::object shape_of(const Port& port) {
  if (!port.shape) return nb::none();
  nb::list shape;
  for (const auto& [size, name] : *port.shape) {
    shape.append(size >= 0 ? nb::cast(size) : name.empty() ? nb::none() : nb::object(to_text(name)));
  }
  return shape;
}

void bind_port(nb::module_& module) {
  nb::class_<Port>(module, "Port")
      .def_ro("name", &Port::name)
      .def_ro("has_default", &Port::has_default)
      .def_prop_ro("shape", shape_of)
      .def_prop_ro("label_type", [](const Port& port) { return name_of(port.label_dtype); })
      .def_prop_ro("labels",
                   [](const Port& port) {
                     nb::list labels;
                     for (const std::string& label : port.labels) labels.append(to_text(label));
                     return labels;
                   })
      .def_prop_ro("types", [](const Port& port) {
        nb::list types;
        types.append(name_of(port.dtype));
        for (const DType inner : port.contents) types.append(name_of(inner));
        return types;
      });
}

}  // namespace
}  // namespace cameo::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace cameo::python;
  nb::set_leak_warnings(false);  // A daemon thread may rightly hold a model to the end.
  nb::register_exception_translator(translate);

  bind_options(module);
  bind_port(module);
  bind_model(module);
  bind_pipeline(module);
  module.def("version", cameo::version);
  module.def("set_plugin_folder", [](const nb::bytes& path) { cameo::set_plugin_folder(path.c_str()); });
  module.def("set_certificate_authorities",
             [](const nb::bytes& path) { cameo::set_certificate_authorities(path.c_str()); });
  module.def("load_plugin", [](const nb::bytes& path) {
    const std::string file = path_from(path);
    Call::run([&](Call&) { cameo::load_plugin(file); });
  });
}
