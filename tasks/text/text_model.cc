#include "tasks/text/text_model.h"

#include <algorithm>
#include <cmath>

#include "tasks/folders/labels.h"
#include "tasks/support/text.h"
#include "tasks/text/tokenizer_settings.h"

namespace cameo::tasks {
namespace {

constexpr std::string_view kIds = "input_ids";
constexpr std::string_view kMask = "attention_mask";
constexpr std::string_view kTypes = "token_type_ids";
constexpr std::string_view kPositions = "position_ids";

bool is_cache(const Port& input) { return input.name.starts_with("past_key_values.") && input.shape; }

// RoBERTa and its kin count their positions from 2.
int64_t first_position(const Candidate& model) {
  constexpr std::string_view kKin[] = {"camembert", "data2vec-text", "ibert", "longformer", "luke", "mpnet", "xmod"};
  const std::string_view type = model.config["model_type"].text("");
  return type.find("roberta") != std::string_view::npos || std::ranges::count(kKin, type) > 0 ? 2 : 0;
}

int64_t read_max_tokens(const Candidate& model, std::optional<int64_t> chosen) {
  constexpr int64_t kUsual = 512;
  constexpr int64_t kNoLimit = 1 << 30;  // transformers writes 1e30 for a tokenizer that has no limit.

  const JsonView positions = model.config[model.config["n_positions"] ? "n_positions" : "max_position_embeddings"];
  int64_t most = positions.integer(-1) > 0 ? positions.integer() : kNoLimit;
  if (most < kNoLimit) most -= first_position(model);
  const int64_t own = model.files.read("tokenizer_config.json", [&](JsonView json) {
    return std::clamp<double>(json["model_max_length"].number(kNoLimit), 0, kNoLimit);
  });
  most = std::min(most, chosen.value_or(own));
  return most < kNoLimit ? most : kUsual;
}

std::span<const Token> cut(std::span<const Token> tokens, size_t size, Truncation truncation) {
  size = std::min(size, tokens.size());
  return truncation == Truncation::kLeft ? tokens.last(size) : tokens.first(size);
}

[[noreturn]] void reject_length(std::string_view what, size_t tokens, int64_t most) {
  reject("the {} has {} tokens, but the model takes at most {}; shorten it, or set 'truncate'", what, tokens, most);
}

}  // namespace

TextModel::TextModel(const Candidate& model, std::optional<int64_t> max_tokens)
    : tokenizer_(*model.setup.tokenizer),
      max_tokens_(read_max_tokens(model, max_tokens)),
      first_position_(first_position(model)),
      has_token_types_(model.config["type_vocab_size"].integer(2) > 1) {
  model.files.read("tokenizer_config.json", [&](JsonView json) {
    check_agreement(tokenizer_, json);
    usual_side_ = json["truncation_side"].text("right");
  });
  if (max_tokens_ <= std::ssize(tokenizer_.frame({}, {})))
    reject("a length of {} leaves no room for text", max_tokens_);
  for (const Port& input : model.graph.inputs) {
    if (input.has_default) continue;
    if (input.name != kIds && input.name != kMask && input.name != kTypes && input.name != kPositions &&
        !is_cache(input)) {
      fail(ErrorCode::kUnsupported, "cameo cannot make its input '{}' from text", printable(input.name));
    }
    const auto is_fixed = [](const Extent& axis) { return axis.size > 1; };
    if (input.name == kIds && input.shape && std::ranges::any_of(*input.shape, is_fixed)) {
      fail(ErrorCode::kUnsupported, "its input '{}' has a fixed size; export it with dynamic axes", input.name);
    }
    // The ids come first, because the size of a run's first input stands for its work.
    inputs_.insert(input.name == kIds ? inputs_.begin() : inputs_.end(), input);
  }
}

Truncation TextModel::truncation(const Parameters& parameters) const {
  const std::string side = parameters.text("truncation_direction").value_or(usual_side_);
  if (!equal_without_case(side, "left") && !equal_without_case(side, "right")) {
    reject("truncation_direction must be 'left' or 'right'");
  }
  if (!parameters.flag("truncate").value_or(false)) return Truncation::kRefuse;
  return equal_without_case(side, "left") ? Truncation::kLeft : Truncation::kRight;
}

Tokens TextModel::fit(std::span<const Token> text, Truncation truncation) const {
  const size_t special = tokenizer_.frame({}).size();
  if (truncation == Truncation::kRefuse && special + text.size() > max_tokens_) {
    reject_length("text", special + text.size(), max_tokens_);
  }
  return tokenizer_.frame(cut(text, max_tokens_ - std::min<size_t>(special, max_tokens_), truncation));
}

Tokens TextModel::fit(std::span<const Token> first, std::span<const Token> second, Truncation truncation) const {
  const size_t special = tokenizer_.frame({}, {}).size();
  const size_t room = max_tokens_ - special;
  if (truncation == Truncation::kRefuse && first.size() + second.size() > room) {
    reject_length("pair of texts", special + first.size() + second.size(), max_tokens_);
  }
  // The shorter text keeps up to half of the room, and the longer one gets the rest.
  const size_t shorter = std::min({first.size(), second.size(), room / 2});
  const size_t for_first = first.size() > second.size() ? room - shorter : shorter;
  return tokenizer_.frame(cut(first, for_first, truncation), cut(second, room - for_first, truncation));
}

void TextModel::add_run(std::span<const Token> tokens, Job& job) const {
  if (tokens.empty()) reject("the text has no tokens");
  if (job.runs.size() == Task::kMaxRuns) {
    reject("the request needs over {} runs of the model; send less text at a time", Task::kMaxRuns);
  }
  checkpoint(10 * tokens.size());
  std::vector<NamedTensor>& run = job.runs.emplace_back();
  for (const Port& input : inputs_) run.push_back({input.name, value_of(input, tokens)});
}

Tensor TextModel::value_of(const Port& input, std::span<const Token> tokens) const {
  if (is_cache(input)) {
    std::vector<int64_t> empty;
    for (const Extent& axis : *input.shape) empty.push_back(empty.empty() ? 1 : std::max<int64_t>(axis.size, 0));
    return Tensor::zeros(input.dtype, empty);
  }
  Tensor tensor(DType::kInt64, {1, std::ssize(tokens)});
  const auto fill = [&](auto value) { std::ranges::transform(tokens, tensor.values<int64_t>().begin(), value); };
  if (input.name == kIds) fill(&Token::id);
  if (input.name == kMask) fill([](const Token&) { return 1; });
  if (input.name == kTypes) fill([&](const Token& token) { return has_token_types_ ? token.type : 0; });
  if (input.name == kPositions) fill([&](const Token& token) { return first_position_ + (&token - tokens.data()); });
  return tensor.cast(input.dtype);
}

std::vector<std::span<const Token>> windows_of(std::span<const Token> tokens, int64_t size, int64_t overlap) {
  std::vector<std::span<const Token>> windows;
  for (; std::ssize(tokens) > size; tokens = tokens.subspan(size - overlap)) {
    if (overlap < 0 || overlap >= size) {
      reject("windows with room for {} tokens of the text cannot overlap by {}", std::max<int64_t>(size, 0), overlap);
    }
    windows.push_back(tokens.first(size));
  }
  windows.push_back(tokens);
  return windows;
}

bool takes_text(const Candidate& model) {
  return model.setup.tokenizer && std::ranges::count(model.graph.inputs, kIds, &Port::name) > 0;
}

void refuse_default_prompt(const Candidate& model) {
  model.files.read("config_sentence_transformers.json", [](JsonView json) {
    if (!json["default_prompt_name"] || json["prompts"][json["default_prompt_name"].text()].text("").empty()) return;
    fail(ErrorCode::kUnsupported,
         "cameo implements default_prompt_name only for embedding; remove it, and put the prompt before each query");
  });
}

std::vector<std::string> read_labels(const Candidate& model) {
  constexpr int64_t kMaxUnnamed = 1 << 20;
  return within(model.files.path("config.json"), [&] {
    std::vector<std::string> labels = labels_in_config(model.config);
    if (!labels.empty()) return labels;
    const int64_t count = model.config["num_labels"].integer(2);
    if (count < 1 || count > kMaxUnnamed) reject("num_labels cannot be {}", count);
    for (int64_t id = 0; id < count; ++id) labels.push_back(fmt::format("LABEL_{}", id));
    return labels;
  });
}

std::optional<GraphOutput> GraphOutput::find(const Candidate& model, std::initializer_list<std::string_view> names,
                                             int rank) {
  const std::vector<Port>& outputs = model.graph.outputs;
  for (const std::string_view name : names) {
    const auto found = std::ranges::find(outputs, name, &Port::name);
    if (found == outputs.end() || (found->shape && std::ssize(*found->shape) != rank)) continue;
    return GraphOutput{found->name, static_cast<size_t>(found - outputs.begin()),
                       found->shape ? found->shape->back().size : -1};
  }
  return std::nullopt;
}

Tensor GraphOutput::in(std::span<const Tensor> outputs, const std::vector<int64_t>& shape) const {
  const Tensor& output = outputs[index];
  const auto matches = [](int64_t size, int64_t wanted) { return wanted < 0 ? size > 0 : size == wanted; };
  if (!std::ranges::equal(output.shape(), shape, matches)) {
    fail(ErrorCode::kInvalidModel, "output '{}' has shape {}, but the model's other files call for {}", name,
         to_string(output.shape()), to_string(shape));
  }
  return output.cast(DType::kFloat32);
}

Port port(std::string name, DType dtype, const std::vector<int64_t>& shape) {
  Port result{.name = std::move(name), .dtype = dtype, .shape = std::vector<Extent>()};
  for (const int64_t size : shape) result.shape->push_back({size});
  return result;
}

Port optional_port(std::string name, DType dtype) {
  Port result = port(std::move(name), dtype);
  result.has_default = true;
  return result;
}

void softmax(std::span<float> scores) {
  const float highest = std::ranges::max(scores);
  double sum = 0;
  for (float& score : scores) sum += score = std::exp(score - highest);
  for (float& score : scores) score = static_cast<float>(score / sum);
}

}  // namespace cameo::tasks
