#include "clients/cli/sound/transcribe.h"

#include <algorithm>
#include <filesystem>

#include "clients/cli/inputs/inputs.h"
#include "clients/cli/sound/sound_tensors.h"
#include "clients/cli/terminal/progress.h"
#include "clients/cli/terminal/terminal.h"
#include "clients/formats/bad_input.h"
#include "clients/formats/file.h"
#include "clients/formats/json_builder.h"
#include "tasks/file_input.h"
#include "tasks/speech/transcript.h"

namespace cameo::cli {
namespace {

namespace fs = std::filesystem;

// The sounds of a batch share each pass over the decoder's weights. Long ones go alone, since each is held whole.
constexpr size_t kSoundsAtATime = 8;
constexpr uintmax_t kBytesAtATime = 32 << 20;

std::vector<std::string> sounds_in(const std::string& source) {
  std::error_code unreadable;
  if (!fs::is_directory(source, unreadable)) return {source};
  std::vector<std::string> paths;
  for (const fs::path& path : fs::recursive_directory_iterator(source, fs::directory_options::skip_permission_denied)) {
    if (is_sound(extension_of(path)) && !path.filename().string().starts_with('.')) paths.push_back(path);
  }
  std::ranges::sort(paths);
  return paths;
}

std::span<const std::string> first_batch_of(std::span<const std::string> paths) {
  size_t count = 0;
  for (uintmax_t bytes = 0; count < std::min(paths.size(), kSoundsAtATime); ++count) {
    std::error_code unreadable;
    bytes += std::min(fs::file_size(paths[count], unreadable), kBytesAtATime);
    if (bytes > kBytesAtATime) break;
  }
  return paths.first(count);
}

template <typename T>
const T& entry(const std::vector<NamedTensor>& outputs, std::string_view name, size_t row) {
  const auto found = std::ranges::find(outputs, name, &NamedTensor::name);
  if (found == outputs.end() || row >= found->tensor.size()) throw bad_input("the answer lacks its '{}'", name);
  return found->tensor.values<T>()[row];
}

std::string as_json(const std::string& path, const std::vector<NamedTensor>& outputs, size_t row) {
  JsonBuilder json;
  json.object([&] {
    json.key("file").value(path);
    for (const char* name : {"text", "language"}) json.key(name).value(entry<std::string>(outputs, name, row));
    json.key("duration").value(entry<double>(outputs, "duration", row));
    json.key("segments").literal(entry<std::string>(outputs, "segments", row));
  });
  return json.text();
}

}  // namespace

bool is_for_speech(const InputOptions& inputs, const std::function<ModelInfo()>& read_graph) {
  const auto holds_sound = [](const std::string& argument) {
    return std::ranges::any_of(sounds_in(parse_source(argument).path), is_sound, extension_of);
  };
  return std::ranges::any_of(inputs.sources, holds_sound) &&
         std::ranges::count(read_graph().inputs, "encoder_hidden_states", &Port::name) > 0;
}

Transcriber::Transcriber(const InputOptions& inputs, const OutputOptions& outputs)
    : outputs_(outputs), extension_(extension_of(outputs.path)), settings_(inputs.text) {
  if (!inputs.text.texts.empty() || inputs.random || outputs.top > 0 || !inputs.pictures.last_flag.empty() ||
      inputs.sample_rate || !outputs.drawings.empty() || !outputs.labels_file.empty()) {
    throw bad_input("speech takes only -i, -o, --json and -p, as in -p language=de or -p prompt='Dr. Okafor'");
  }
  for (const std::string& argument : inputs.sources) {
    const auto [name, path] = parse_source(argument);
    if (!name.empty() && name != tasks::kAudio)
      throw bad_input("speech has no input '{}'; leave out '{}='", name, name);
    const std::vector<std::string> sounds = sounds_in(path);
    if (sounds.empty()) throw bad_input("the folder {} has no sound files", path);
    paths_.insert(paths_.end(), sounds.begin(), sounds.end());
  }
  const bool is_for_one = extension_ == ".txt" || extension_ == ".srt" || extension_ == ".vtt" || extension_ == ".json";
  if (!outputs.path.empty() && !is_for_one && extension_ != ".jsonl") {
    throw bad_input("a transcript is saved as .txt, .srt, .vtt, .json or .jsonl, not as {}", outputs.path);
  }
  if (is_for_one && paths_.size() > 1) {
    throw bad_input("{} holds one transcript, but there are {} sounds; name it .jsonl", outputs.path, paths_.size());
  }
  if (outputs.json || (!outputs.path.empty() && extension_ != ".txt")) {
    settings_.parameters.try_emplace("return_timestamps", true);
  }
}

void Transcriber::run(const Call& call) {
  size_t failures = 0;
  ProgressBar bar;
  for (std::span<const std::string> rest = paths_, batch; !rest.empty(); rest = rest.subspan(batch.size())) {
    const size_t done = paths_.size() - rest.size();
    if (!outputs_.path.empty() && !outputs_.json) {
      bar.show("Transcribing", static_cast<double>(done) / paths_.size(), fmt::format("{} of {}", done, paths_.size()));
    }
    batch = first_batch_of(rest);
    if (batch.size() > 1 && !attempt([&] { transcribe(call, batch); })) continue;
    for (const std::string& path : batch) {
      const std::optional<Error> error = attempt([&] { transcribe(call, {&path, 1}); });
      if (!error) continue;
      if (paths_.size() == 1 || error->code() != ErrorCode::kInvalidInput) throw error->within(path);
      bar.clear();
      print_to_stderr("error", error->within(path).what());
      ++failures;
    }
  }
  if (!outputs_.path.empty() && failures < paths_.size()) {
    within(outputs_.path, [&] { write_file(outputs_.path, saved_); });
  }
  if (failures > 0) throw bad_input("{} of the {} sounds could not be transcribed", failures, paths_.size());
}

void Transcriber::transcribe(const Call& call, std::span<const std::string> paths) {
  Tensor files(DType::kString, {std::ssize(paths)});
  std::ranges::transform(paths, files.values<std::string>().begin(), read_file);
  const bool is_alone = paths_.size() == 1, prints_text = outputs_.path.empty() && !outputs_.json;
  const OnText print_part = [&](size_t /*sound*/, std::string_view text) {
    print_now(text);
    has_streamed_ = true;
  };
  const std::vector<NamedTensor> outputs = [&] {
    std::optional<Progress> progress;
    if (is_alone && !prints_text) progress.emplace("Transcribing");
    return call({std::string(tasks::kAudio), files}, settings_, is_alone && prints_text ? print_part : nullptr);
  }();
  for (size_t row = 0; row < paths.size(); ++row) deliver(paths[row], outputs, row);
}

void Transcriber::deliver(const std::string& path, const std::vector<NamedTensor>& outputs, size_t row) {
  const auto& text = entry<std::string>(outputs, "text", row);
  if (extension_ == ".txt") saved_ += text + "\n";
  if (extension_ == ".srt") saved_ += tasks::srt_from(entry<std::string>(outputs, "segments", row));
  if (extension_ == ".vtt") saved_ += tasks::vtt_from(entry<std::string>(outputs, "segments", row));
  if (extension_.starts_with(".json")) saved_ += as_json(path, outputs, row);
  if (outputs_.json) {
    fmt::print("{}", as_json(path, outputs, row));
  } else if (outputs_.path.empty()) {
    print_line(has_streamed_ ? "" : paths_.size() == 1 ? text : path + ": " + text);
  }
}

}  // namespace cameo::cli
