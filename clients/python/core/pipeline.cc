#include "cameo/pipeline.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "call.h"
#include "cameo/downloads.h"
#include "values.h"

namespace cameo::python {
namespace {

using Flags = std::map<std::string, std::string>;
using Parameter = std::variant<bool, int64_t, double, std::string>;

class BoundPipeline {
 public:
  BoundPipeline(const nb::bytes& source, const ModelOptions& options, Flags pictures, std::vector<std::string> labels)
      : pipeline_(load(locate(path_from(source)), options, {std::move(pictures), std::move(labels)})),
        inputs_(info().inputs) {
    warnings_.insert(warnings_.end(), pipeline_->warnings().begin(), pipeline_->warnings().end());
  }

  const TaskInfo& info() const { return pipeline_->task().info(); }

  nb::list warnings() const {
    nb::list texts;
    for (const std::string& warning : warnings_) texts.append(to_text(warning));
    return texts;
  }

  nb::dict run(nb::handle feed, const std::map<std::string, Parameter>& settings, nb::handle on_text) const {
    const Inputs inputs(feed, inputs_);
    Parameters parameters;
    for (const auto& setting : settings) {
      std::visit([&](const auto& value) { parameters.add(setting.first, value); }, setting.second);
    }
    std::vector<NamedTensor> outputs;
    Call::run([&](Call& call) {
      const auto pass_on = [&](size_t /*reply*/, std::string_view text) {
        if (!on_text.is_none() && !text.empty()) call.call_back([&] { on_text(to_text(text)); });
      };
      outputs = pipeline_->run(inputs.tensors, parameters, pass_on, [&] { return call.should_stop(); });
    });
    nb::dict results;
    for (auto& [name, tensor] : outputs) results[name.c_str()] = to_python(std::move(tensor));
    return results;
  }

 private:
  ModelLocation locate(const std::string& source) {
    ModelLocation location;
    const FetchObserver observer{.on_warning = [this](const std::string& text) { warnings_.push_back(text); }};
    Call::run_stoppable([&](const std::stop_token& stop) { location = locate_model(source, observer, stop); });
    return location;
  }

  static Owned<const Pipeline> load(const ModelLocation& location, const ModelOptions& options,
                                    const TaskSettings& settings) {
    return load_stoppably<Pipeline>(options, [&](Engine& engine, const ModelOptions& stoppable) {
      return new Pipeline(engine, location, stoppable, settings);
    });
  }

  std::vector<std::string> warnings_;  // This comes first, because the load adds to it.
  const Owned<const Pipeline> pipeline_;
  const PortIndex inputs_;
};

}  // namespace

void bind_pipeline(nb::module_& module) {
  module.attr("MAX_ROWS") = Task::kMaxRows;
  nb::class_<BoundPipeline>(module, "Pipeline")
      .def(nb::init<const nb::bytes&, const ModelOptions&, Flags, std::vector<std::string>>())
      .def("task", [](const BoundPipeline& pipeline) { return pipeline.info().name; })
      .def("details", [](const BoundPipeline& pipeline) { return pipeline.info().details; })
      .def("outputs", [](const BoundPipeline& pipeline) { return pipeline.info().outputs; })
      .def("warnings", &BoundPipeline::warnings)
      .def("run", &BoundPipeline::run, nb::arg("inputs"), nb::arg("parameters"), nb::arg("on_text").none());
}

}  // namespace cameo::python
