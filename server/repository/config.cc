#include "server/repository/config.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <limits>

#include "proto/model_config.pb.h"
#include "tasks/pictures/picture_options.h"
#include "tasks/support/errors.h"
#include "tasks/support/files.h"
#include "tasks/support/text.h"

namespace cameo::server {
namespace {

namespace protobuf = google::protobuf;
using inference::ModelConfig;

// cameo ignores these fields, none of which can change an answer. The names leave out the protobuf package.
constexpr std::string_view kIgnoredFields[] = {
    "ModelConfig.cc_model_filenames",
    "ModelConfig.metric_tags",
    "ModelConfig.model_metrics",
    "ModelConfig.optimization",
    "ModelConfig.response_cache",
    "ModelConfig.runtime",
    "ModelDynamicBatching.max_queue_delay_microseconds",
    "ModelDynamicBatching.preferred_batch_size",
    "ModelDynamicBatching.preserve_ordering",
    "ModelEnsembling.max_inflight_requests",
    "ModelSequenceBatching.direct",
    "ModelSequenceBatching.oldest",
};

constexpr std::string_view kParameters[] = {"device", "precision", "intra_op_thread_count"};

struct FirstError : protobuf::io::ErrorCollector {
  void AddError(int line, int column, const std::string& message) override {
    if (text.empty()) text = fmt::format("{}:{}: {}", line + 1, column + 1, message);
  }
  std::string text;
};

void parse_text(const std::string& path, ModelConfig& config) {
  FirstError error;
  protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  if (!parser.ParseFromString(read_text(path), &config)) fail(ErrorCode::kInvalidModel, "{}:{}", path, error.text);
}

void parse_json(const std::string& json, ModelConfig& config) {
  const auto status = protobuf::util::JsonStringToMessage(json, &config);
  if (!status.ok()) reject("parameter 'config' is not a model's config: {}", status.message().as_string());
}

void check_support(const ModelConfig& config) {
  std::vector<std::string> missing;
  const auto refuse = [&](bool present, std::string what) {
    if (present) missing.push_back(std::move(what));
  };
  const auto refuse_other = [&](std::string_view field, const std::string& value, std::string_view onnx) {
    refuse(!value.empty() && value != onnx && value != "ensemble",
           fmt::format("the {} '{}' (cameo runs ONNX models and ensembles)", field, value));
  };
  refuse_other("backend", config.backend(), "onnxruntime");
  refuse_other("platform", config.platform(), "onnxruntime_onnx");
  refuse(config.model_transaction_policy().decoupled(), "decoupled replies");
  refuse(config.sequence_batching().iterative_sequence(), "iterative_sequence");
  refuse(config.model_operations().op_library_filename_size() > 0, "libraries of custom operators");
  refuse(config.model_repository_agents().agents_size() > 0, "repository agents");
  if (!missing.empty()) fail(ErrorCode::kUnsupported, "not supported: {}", join(missing, "; "));
}

void find_ignored(const protobuf::Message& message, std::vector<std::string>& found) {
  std::vector<const protobuf::FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  for (const protobuf::FieldDescriptor* field : fields) {
    if (std::ranges::count(kIgnoredFields, message.GetDescriptor()->name() + "." + field->name()) > 0) {
      found.push_back(field->name());
    } else if (field->message_type() && !field->is_repeated()) {
      find_ignored(message.GetReflection()->GetMessage(message, field), found);
    }
  }
}

Precision parse_precision(const std::string& text) {
  if (text == "f32") return Precision::kF32;
  if (text == "tf32") return Precision::kTf32;
  if (text == "bf16") return Precision::kBf16;
  if (text == "int8") return Precision::kInt8;
  fail(ErrorCode::kInvalidModel, "parameter 'precision' is '{}', but must be f32, tf32, bf16 or int8", text);
}

// A model has one instance, on the first GPU that any group asks for. KIND_AUTO and KIND_MODEL leave it to --device.
std::string device_of_instances(const ModelConfig& config, const std::string& preferred) {
  using Group = inference::ModelInstanceGroup;
  std::string device = preferred;
  for (const Group& group : config.instance_group()) {
    if (group.kind() == Group::KIND_CPU) device = "cpu";
    if (group.kind() != Group::KIND_GPU) continue;
    const std::string gpu = preferred == "cpu" || preferred == "reference" ? "gpu" : preferred;
    return group.gpus().empty() ? gpu : fmt::format("{}:{}", gpu.substr(0, gpu.find_first_of(":,")), group.gpus(0));
  }
  return device;
}

}  // namespace

Config::Config(ModelSource source, const std::string& json, const std::string& config_name)
    : source_(std::move(source)) {
  if (!source_.rival.empty()) {
    fail(ErrorCode::kInvalidModel, "both {} and {} have this name; rename one", source_.path, source_.rival);
  }
  const auto config = std::make_shared<ModelConfig>();
  message_ = config;
  if (!json.empty()) {
    parse_json(json, *config);
  } else if (const std::string path = source_.config_file(config_name); !path.empty()) {
    parse_text(path, *config);
  }

  is_empty_ = config->ByteSizeLong() == 0;
  check_support(*config);
  if (!config->name().empty() && config->name() != source_.name) {
    fail(ErrorCode::kInvalidModel, "its config names it '{}', but the name must be that of its folder", config->name());
  }
  if (config->max_batch_size() < 0) fail(ErrorCode::kInvalidModel, "max_batch_size may not be negative");
  const bool is_ensemble = config->ensemble_scheduling().step_size() > 0;
  if (is_ensemble != (config->platform() == "ensemble")) {
    fail(ErrorCode::kInvalidModel, "an ensemble needs both platform: \"ensemble\" and steps in ensemble_scheduling");
  }

  config->set_name(source_.name);
  if (!is_ensemble) {
    config->set_platform("onnxruntime_onnx");
    config->set_backend("onnxruntime");
  }
  if (config->version_policy().policy_choice_case() == inference::ModelVersionPolicy::POLICY_CHOICE_NOT_SET) {
    config->mutable_version_policy()->mutable_latest()->set_num_versions(1);
  }
}

std::vector<std::string> Config::ignored() const {
  std::vector<std::string> found;
  find_ignored(*message_, found);
  int64_t instances = 0;
  for (const auto& group : message_->instance_group())
    instances += int64_t{std::max(group.count(), 1)} * std::max(group.gpus_size(), 1);
  if (instances > 1) found.emplace_back("instance_group's count");
  for (const auto& [key, value] : message_->parameters()) {
    if (std::ranges::count(kParameters, key) == 0 && std::ranges::count(PictureOptions::kNames, key) == 0)
      found.push_back(fmt::format("parameter '{}'", key));
  }
  std::ranges::sort(found);
  return found;
}

std::vector<int64_t> Config::versions() const {
  std::vector<int64_t> present;
  for (const auto& [version, path] : source_.versions()) present.push_back(version);
  // Git and object stores drop the empty folder that stands for an ensemble's version.
  if (present.empty() && message_->has_ensemble_scheduling()) present = {1};
  if (present.empty()) fail(ErrorCode::kInvalidModel, "{} has no version, such as 1/model.onnx", source_.path);

  const inference::ModelVersionPolicy& policy = message_->version_policy();
  if (policy.has_latest()) {
    present.erase(present.begin(), present.end() - std::min<size_t>(policy.latest().num_versions(), present.size()));
  } else if (policy.has_specific()) {
    const auto& wanted = policy.specific().versions();
    std::erase_if(present, [&](int64_t version) { return std::count(wanted.begin(), wanted.end(), version) == 0; });
  }
  if (present.empty())
    fail(ErrorCode::kInvalidModel, "version_policy selects none of the versions in {}", source_.path);
  return present;
}

std::string Config::onnx_file(int64_t version) const {
  return source_.onnx_file(version, message_->default_model_filename());
}

std::vector<std::string> Config::data_files() const {
  std::vector<std::string> files;
  const auto add = [&](const std::string& subfolder, const std::string& name) {
    if (!name.empty()) files.push_back(source_.file(subfolder, name));
  };
  for (const auto& output : message_->output()) add("", output.label_filename());
  for (const auto& state : message_->sequence_batching().state()) {
    for (const auto& initial : state.initial_state()) add("initial_state", initial.data_file());
  }
  for (const auto& sample : message_->model_warmup()) {
    for (const auto& input : sample.inputs()) add("warmup", input.second.input_data_file());
  }
  return files;
}

bool Config::may_be_state(const std::string& input) const {
  const auto is_this = [&](const inference::ModelInput& declared) { return declared.name() == input; };
  return is_empty_ || (message_->has_sequence_batching() &&
                       std::none_of(message_->input().begin(), message_->input().end(), is_this));
}

std::vector<EnsembleStep> Config::steps() const {
  std::vector<EnsembleStep> steps;
  for (const auto& step : message_->ensemble_scheduling().step()) {
    if (step.output_map().empty())
      fail(ErrorCode::kInvalidModel, "the step for '{}' has no output_map", step.model_name());
    steps.push_back({step.model_name(),
                     step.model_version() > 0 ? std::to_string(step.model_version()) : "",
                     {step.input_map().begin(), step.input_map().end()},
                     {step.output_map().begin(), step.output_map().end()}});
  }
  return steps;
}

std::map<std::string, std::string> Config::picture_settings() const {
  std::map<std::string, std::string> settings;
  for (const auto& [key, parameter] : message_->parameters()) {
    if (std::ranges::count(PictureOptions::kNames, key) > 0) settings[key] = parameter.string_value();
  }
  return settings;
}

ModelOptions Config::engine_options(ModelOptions defaults) const {
  ModelOptions options = std::move(defaults);
  options.device = device_of_instances(*message_, options.device);
  for (const auto& [key, parameter] : message_->parameters()) {
    const std::string& value = parameter.string_value();
    if (key == "device") options.device = value;
    if (key == "precision") options.precision = parse_precision(value);
    if (key == "intra_op_thread_count") {
      const std::optional<int64_t> count = parse_count(value);
      if (!count) fail(ErrorCode::kInvalidModel, "parameter '{}' is '{}', but must be a number", key, value);
      options.max_threads = std::min<int64_t>(*count, std::numeric_limits<int>::max());
    }
  }
  return options;
}

}  // namespace cameo::server
