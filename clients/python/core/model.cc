#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "batcher.h"
#include "bindings.h"
#include "call.h"
#include "values.h"

namespace cameo::python {
namespace {

struct StopFlag {
  std::atomic<bool> is_set = false;
};

class BoundModel {
 public:
  // `source` is a path, or else the contents of a file.
  BoundModel(const nb::bytes& source, bool is_path, const ModelOptions& options)
      : model_(load(source, is_path, options)),
        inputs_(info().inputs),
        outputs_(info().outputs),
        batcher_(*model_, engine().threads()) {}

  const ModelInfo& info() const { return model_->info(); }
  int64_t batched_requests() const { return batcher_.batched_requests(); }

  nb::list run(std::vector<std::string> names, nb::handle feed, const StopFlag* stop) {
    Inputs inputs(feed, inputs_);
    Request request{std::move(inputs.tensors), std::move(names)};
    Call::run([&](Call& call) {
      const auto should_stop = [&call, stop] { return (stop && stop->is_set) || call.should_stop(); };
      stop || Call::hears_signals() ? batcher_.run_alone(request, should_stop) : batcher_.run(request, should_stop);
    });
    if (request.error && request.error->code() == ErrorCode::kCancelled && stop && stop->is_set) {
      throw Error(ErrorCode::kCancelled, "the run was stopped, because its RunOptions.terminate is set");
    }
    if (request.error) throw Error(*request.error);
    return results_of(request);
  }

 private:
  static Owned<const Model> load(const nb::bytes& source, bool is_path, const ModelOptions& options) {
    const std::string path = is_path ? path_from(source) : "";
    const std::span contents(static_cast<const std::byte*>(source.data()), source.size());
    return load_stoppably<Model>(options, [&](Engine& engine, const ModelOptions& stoppable) {
      return is_path ? new Model(engine, path, stoppable) : new Model(engine, contents, stoppable);
    });
  }

  nb::list results_of(Request& request) const {
    // Each result holds its own tensor, so that the last one to name an output can take its memory.
    std::vector<std::pair<const Port*, Tensor>> chosen;
    const size_t count = request.wanted.empty() ? outputs_.ports.size() : request.wanted.size();
    chosen.reserve(count);
    for (size_t i = 0; i < count; ++i) {
      const size_t number = request.wanted.empty() ? i : outputs_.numbers.at(request.wanted[i]);
      chosen.emplace_back(&outputs_.ports[number], request.outputs[number]);
    }
    request.outputs.clear();
    nb::list results;
    for (auto& [port, tensor] : chosen) {
      results.append(port->labels.empty() ? to_python(std::move(tensor)) : to_dictionaries(tensor, *port));
    }
    return results;
  }

  const Owned<const Model> model_;
  const PortIndex inputs_;
  const PortIndex outputs_;
  Batcher batcher_;
};

nb::dict notes_of(const BoundModel& model) {
  nb::dict custom;
  for (const auto& [key, value] : model.info().metadata) custom[to_text(key)] = to_text(value);
  const ModelNotes& notes = model.info().notes;
  nb::dict fields;
  fields["producer_name"] = to_text(notes.producer_name);
  fields["graph_name"] = to_text(notes.graph_name);
  fields["domain"] = to_text(notes.domain);
  fields["description"] = to_text(notes.description);
  fields["graph_description"] = to_text(notes.graph_description);
  fields["version"] = notes.version;
  fields["custom_metadata_map"] = custom;
  return fields;
}

}  // namespace

void bind_model(nb::module_& module) {
  nb::class_<StopFlag>(module, "StopFlag")
      .def(nb::init<>())
      .def_prop_rw(
          "is_set", [](const StopFlag& flag) { return flag.is_set.load(); },
          [](StopFlag& flag, bool value) { flag.is_set = value; });
  nb::class_<BoundModel>(module, "Model")
      .def(nb::init<const nb::bytes&, bool, const ModelOptions&>())
      .def("inputs", [](const BoundModel& model) { return model.info().inputs; })
      .def("outputs", [](const BoundModel& model) { return model.info().outputs; })
      .def("notes", notes_of)
      .def("batched_requests", &BoundModel::batched_requests)
      .def("run", &BoundModel::run, nb::arg("output_names"), nb::arg("input_feed"), nb::arg("stop").none());
}

}  // namespace cameo::python
