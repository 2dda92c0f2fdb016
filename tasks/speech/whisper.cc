#include "tasks/speech/whisper.h"

#include <algorithm>
#include <charconv>
#include <deque>

#include "tasks/file_input.h"
#include "tasks/folders/layout.h"
#include "tasks/speech/transcription.h"
#include "tasks/support/text.h"

namespace cameo::tasks {
namespace {

class SpeechJob : public DecodingJob {
 public:
  SpeechJob(const Whisper& whisper, SpeechSettings settings, std::span<const std::string> files)
      : settings_(std::move(settings)) {
    rows = std::ssize(files);
    double seconds = 0;
    for (size_t row = 0; row < files.size(); ++row) {
      const auto add = [&] { decodings.push_back(&transcriptions_.emplace_back(whisper, settings_, files[row], row)); };
      rows == 1 ? add() : within(fmt::format("file {}", row), add);
      completions.push_back({.index = row});
      seconds += transcriptions_.back().seconds();
    }
    // This covers the segments of the fastest speech, with their copies in JSON and in a reply.
    constexpr double kBytesPerSecond = 1024;
    memory = MemoryReservation(static_cast<size_t>(seconds * kBytesPerSecond));
  }

  std::vector<Tensor> finish() override {
    return {column<std::string>(&Transcription::text), column<std::string>(&Transcription::language),
            column<double>(&Transcription::seconds),
            column<std::string>([](const Transcription& each) { return to_json(each.segments()); })};
  }

 private:
  template <typename T, typename Projection>
  Tensor column(Projection projection) const {
    Tensor tensor(dtype_of<T>(), {rows});
    std::ranges::transform(transcriptions_, tensor.values<T>().begin(), projection);
    return tensor;
  }

  const SpeechSettings settings_;
  std::deque<Transcription> transcriptions_;
};

Whisper::Encoder read_encoder(const Candidate& model) {
  const std::string path = encoder_beside(model.graph_path).value_or("");
  const ModelInfo graph = read_model_info(path);
  const auto features = std::ranges::find(graph.inputs, "input_features", &Port::name);
  const std::optional<GraphOutput> states = GraphOutput::find(
      {graph, model.files, model.original, model.config, model.setup, path, model.settings}, {"last_hidden_state"}, 3);
  if (features == graph.inputs.end() || !states) reject("{} must turn 'input_features' into 'last_hidden_state'", path);
  return {path, *features, *states};
}

// A form gives every value as text. What is neither a number nor a flag counts as -1, which no setting allows.
std::optional<double> number_in(const Parameters& parameters, std::string_view key) {
  const Parameters::Value* const value = parameters.find(key);
  if (const auto* flag = std::get_if<bool>(value)) return *flag;
  const auto* text = std::get_if<std::string>(value);
  if (!text) return parameters.number(key);
  double number = -1;
  const char* const end = text->data() + text->size();
  if (std::from_chars(text->data(), end, number).ptr == end) return number;
  return equal_without_case(*text, "false") ? 0 : -1;
}

double read_temperature(const Parameters& parameters) {
  const double temperature = number_in(parameters, "temperature").value_or(0);
  const bool is_in_range = temperature >= 0 && temperature <= 1;
  if (!is_in_range) reject("'temperature' must be a number from 0 to 1");
  return temperature;
}

}  // namespace

Whisper::Whisper(const Candidate& model, JsonView settings, const GraphOutput& logits)
    : filters(model.files.read("preprocessor_config.json", Spectrogram::filters_for)),
      encoder(read_encoder(model)),
      decoder(model, logits),
      vocabulary(*model.setup.tokenizer, settings),
      // The models for English alone are the only ones with fewer tokens than this.
      is_multilingual(settings["is_multilingual"].flag(model.config["vocab_size"].integer(0) >= 51865)) {
  constexpr int64_t kUsualLength = 448, kLeastLength = 16;
  info_ = {.name = std::string(kSpeechRecognition),
           .inputs = {port(std::string(kAudio), DType::kString)},
           .outputs = {port("text", DType::kString), port("language", DType::kString),
                       port("duration", DType::kFloat64), port("segments", DType::kString)},
           .wanted = {logits.name},
           .max_tokens = model.config["max_target_positions"].integer(kUsualLength),
           .details = {{"languages", std::to_string(is_multilingual ? vocabulary.languages.size() : 1)}}};
  if (info_.max_tokens < kLeastLength) reject("'max_target_positions' must be at least {}", kLeastLength);
  read_defaults(settings);
}

// A model that was tuned for one language says so in either of two ways.
void Whisper::read_defaults(JsonView settings) {
  defaults_.task = vocabulary.transcribe;
  for (const JsonView forced : settings["forced_decoder_ids"].list()) {
    const std::vector<JsonView> place_and_id = forced.list();
    const auto id = static_cast<int32_t>(place_and_id.size() == 2 ? place_and_id[1].integer(-1) : -1);
    if (vocabulary.languages.contains(id)) defaults_.language = id;
    if (id == vocabulary.translate) defaults_.task = id;
  }
  if (const JsonView language = settings["language"]) defaults_.language = vocabulary.language_named(language.text());
  if (const JsonView task = settings["task"]) defaults_.task = task_named(task.text());
  if (!is_multilingual) defaults_.language = vocabulary.language_named("en");
  defaults_.wants_times = settings["return_timestamps"].flag(false);
  for (const auto& [key, harmless] : kSettingsThatSpeechLacks) {
    const JsonView value = settings[key];
    if (value) lacked_settings_.add(key, value.is_flag() ? value.flag() : value.number());
  }
}

int32_t Whisper::task_named(std::string_view name) const {
  if (name != "transcribe" && name != "translate") reject("'task' must be 'transcribe' or 'translate'");
  if (name == "translate" && !is_multilingual) reject("the model knows only English, and cannot translate");
  return name == "translate" ? vocabulary.translate : vocabulary.transcribe;
}

// The model was trained on prompts of at most half its length, so only the end of a longer one counts.
TokenIds Whisper::tokens_of_prompt(std::string_view text) const {
  if (text.empty()) return {};
  const Tokens tokens = vocabulary.tokenizer.split(" " + std::string(text));
  TokenIds prompt = {vocabulary.earlier_text};
  for (const Token& token : std::span(tokens).last(std::min(std::ssize(tokens), info_.max_tokens / 2 - 1))) {
    if (!vocabulary.is_text(token.id))
      reject("'prompt' holds the special token {}", vocabulary.tokenizer.token(token.id));
    prompt.push_back(token.id);
  }
  return prompt;
}

SpeechSettings Whisper::read_settings(const Parameters& parameters) const {
  for (const auto& [key, harmless] : kSettingsThatSpeechLacks) {
    if (number_in(parameters.find(key) ? parameters : lacked_settings_, key).value_or(harmless) == harmless) continue;
    reject("cameo does not implement '{0}' for speech, which the request or the model's config sets; it must be {1}",
           key, harmless);
  }
  SpeechSettings settings = defaults_;
  if (const std::string language = parameters.text("language").value_or(""); !language.empty()) {
    settings.language = vocabulary.language_named(language);
    if (!is_multilingual && settings.language != defaults_.language) reject("the model knows only English");
  }
  if (const std::optional<std::string> task = parameters.text("task")) settings.task = task_named(*task);
  settings.temperature = read_temperature(parameters);
  settings.prompt = tokens_of_prompt(trimmed(parameters.text("prompt").value_or("")));
  settings.wants_times = parameters.flag("return_timestamps").value_or(settings.wants_times);
  return settings;
}

std::unique_ptr<Job> Whisper::prepare(const std::vector<NamedTensor>& inputs, const Parameters& parameters) const {
  const std::span<const std::string> files = inputs[0].tensor.values<std::string>();
  if (files.empty() || std::ssize(files) > kMaxRows) reject("'audio' must hold from 1 to {} files", kMaxRows);
  auto job = std::make_unique<SpeechJob>(*this, read_settings(parameters), files);
  job->is_streamed = parameters.flag("stream").value_or(false);
  return job;
}

TaskPtr recognise_speech(const Candidate& model) {
  const std::optional<GraphOutput> logits = GraphOutput::find(model, {"logits"}, 3);
  if (model.config["model_type"].text("") != kWhisperType || !logits || !encoder_beside(model.graph_path))
    return nullptr;
  if (!model.setup.tokenizer) reject("it has no tokenizer.json beside it");
  const bool has_settings = model.files.has("generation_config.json");
  const JsonFile settings = has_settings ? model.files.json("generation_config.json") : model.config;
  return std::make_unique<Whisper>(model, settings, *logits);
}

}  // namespace cameo::tasks
