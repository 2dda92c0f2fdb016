#include "tasks/decoding/settings.h"

#include <fmt/format.h>

#include "tasks/support/errors.h"
#include "tasks/support/text.h"

namespace cameo::tasks {
namespace {

constexpr int64_t kLongest = INT32_MAX;
constexpr size_t kMaxStopStrings = 16;
constexpr size_t kMaxStopBytes = 256;
constexpr size_t kMaxListedIds = 1024;

// These settings would change a reply, but cameo lacks them. Each is harmless if it is empty or has the value here.
const std::map<std::string_view, double> kUnsupported = {{"allowed_token_ids", 0},
                                                         {"audio", 0},
                                                         {"bad_words", 0},
                                                         {"bad_words_ids", 0},
                                                         {"best_of", 1},
                                                         {"chat_template", 0},
                                                         {"continue_final_message", 0},
                                                         {"dola_layers", 0},
                                                         {"echo", 0},
                                                         {"encoder_no_repeat_ngram_size", 0},
                                                         {"encoder_repetition_penalty", 1},
                                                         {"epsilon_cutoff", 0},
                                                         {"eta_cutoff", 0},
                                                         {"exponential_decay_length_penalty", 0},
                                                         {"force_words_ids", 0},
                                                         {"forced_decoder_ids", 0},
                                                         {"functions", 0},
                                                         {"grammar", 0},
                                                         {"guidance_scale", 1},
                                                         {"guided_choice", 0},
                                                         {"guided_grammar", 0},
                                                         {"guided_json", 0},
                                                         {"guided_regex", 0},
                                                         {"include_stop_str_in_output", 0},
                                                         {"max_time", 0},
                                                         {"num_beam_groups", 1},
                                                         {"num_beams", 1},
                                                         {"num_return_sequences", 1},
                                                         {"penalty_alpha", 0},
                                                         {"prompt_logprobs", -1},
                                                         {"sequence_bias", 0},
                                                         {"skip_special_tokens", 1},
                                                         {"structured_outputs", 0},
                                                         {"suffix", 0},
                                                         {"token_healing", 0},
                                                         {"truncate", 0},
                                                         {"truncate_prompt_tokens", 0},
                                                         {"typical_p", 1},
                                                         {"use_beam_search", 0},
                                                         {"watermarking_config", 0},
                                                         {"web_search_options", 0}};

bool is_harmless(JsonView value, double harmless) {
  if (value.is_text()) return value.text().empty();
  if (value.is_list()) return value.list().empty();
  return !value.is_object() && (value.is_flag() ? value.flag() : value.number()) == harmless;
}

double number_in(JsonView value, double least, double most) {
  if (!(value.number() >= least && value.number() <= most)) {
    reject("'{}' must be from {} to {}", printable(value.key()), least, most);
  }
  return value.number();
}

int64_t integer_in(JsonView value, int64_t least, int64_t most) {
  if (value.integer() < least || value.integer() > most) reject("'{}' must be from {} to {}", value.key(), least, most);
  return value.integer();
}

std::vector<JsonView> entries_of(JsonView value, size_t most) {
  std::vector<JsonView> entries = value && !value.is_list() ? std::vector{value} : value.list();
  if (entries.size() > most) reject("'{}' may have at most {} entries", value.key(), most);
  return entries;
}

TokenIds few_token_ids(JsonView ids) {
  entries_of(ids, kMaxListedIds);
  return read_token_ids(ids);
}

std::vector<std::string> read_stop_strings(JsonView value) {
  std::vector<std::string> strings;
  for (const JsonView entry : entries_of(value, kMaxStopStrings)) {
    if (entry.text().size() > kMaxStopBytes) reject("a stop string may have at most {} bytes", kMaxStopBytes);
    if (!entry.text().empty()) strings.emplace_back(entry.text());
  }
  return strings;
}

}  // namespace

TokenIds read_token_ids(JsonView ids) {
  TokenIds tokens;
  for (const JsonView id : entries_of(ids, SIZE_MAX)) tokens.push_back(integer_in(id, 0, INT32_MAX));
  return tokens;
}

void Settings::read_defaults(JsonView json) {
  constexpr int64_t kUsualTopK = 50;  // transformers has this default, and leaves defaults out of its files.
  samples = json["do_sample"].flag(samples);
  if (samples) top_k = kUsualTopK;
  read(json);
}

void Settings::read_request(JsonView json) {
  samples = json["do_sample"].flag(samples || json["temperature"] || json["top_k"] || json["top_p"] || json["min_p"]);
  if (json["seed"]) seed = json["seed"].integer();
  if (json["n"]) replies = integer_in(json["n"], 1, kLongest);
  is_streamed = json["stream"].flag(is_streamed);
  ignores_end = json["ignore_eos"].flag(ignores_end);
  read(json);

  for (const JsonView bias : json["logit_bias"].members()) {
    const int64_t id = parse_count(bias.key()).value_or(INT64_MAX);
    if (id > INT32_MAX) reject("the keys of 'logit_bias' must be token ids");
    logit_bias[id] = within("logit_bias", [&] { return number_in(bias, -100, 100); });
  }
  // A chat has a flag and a count, where a completion has only the count.
  const JsonView count = json[json["logprobs"].is_integer() ? "logprobs" : "top_logprobs"];
  if (json["logprobs"].is_integer() || json["logprobs"].flag(false)) {
    logprobs = count ? integer_in(count, 0, 20) : 0;
  } else if (count.integer(0) != 0) {
    reject("'top_logprobs' needs 'logprobs' to be true");
  }
}

void Settings::read(JsonView json) {
  const auto set = [&](double& setting, std::string_view key, double least, double most) {
    if (json[key]) setting = number_in(json[key], least, most);
  };
  set(temperature, "temperature", 0, 100);
  set(top_p, "top_p", 0, 1);
  set(min_p, "min_p", 0, 1);
  set(repetition_penalty, "repetition_penalty", 0.01, 100);
  set(presence_penalty, "presence_penalty", -2, 2);
  set(frequency_penalty, "frequency_penalty", -2, 2);
  if (json["top_k"]) top_k = std::max<int64_t>(integer_in(json["top_k"], -1, kLongest), 0);
  if (const JsonView size = json["no_repeat_ngram_size"]) no_repeat_ngram_size = integer_in(size, 0, 64);
  if (const JsonView count = json["prompt_lookup_num_tokens"]) most_guessed = integer_in(count, 0, 32);

  if (const JsonView ids = json["suppress_tokens"]) suppressed = read_token_ids(ids);
  if (const JsonView ids = json["begin_suppress_tokens"]) suppressed_at_first = read_token_ids(ids);
  if (const JsonView ids = json["forced_bos_token_id"]) forced_first = few_token_ids(ids);
  if (const JsonView ids = json["forced_eos_token_id"]) forced_last = few_token_ids(ids);
  read_limits(json);

  for (const auto& [key, harmless] : kUnsupported) {
    if (json[key]) is_harmless(json[key], harmless) ? void(unsupported_.erase(key)) : void(unsupported_.insert(key));
  }
}

void Settings::read_limits(JsonView json) {
  for (const char* key : {"max_new_tokens", "max_tokens", "max_completion_tokens"}) {
    if (json[key]) max_tokens = integer_in(json[key], 1, INT64_MAX);
  }
  for (const char* key : {"min_new_tokens", "min_tokens"}) {
    if (json[key]) min_tokens = integer_in(json[key], 0, kLongest);
  }
  if (json["max_length"]) max_length = integer_in(json["max_length"], 0, INT64_MAX);
  if (json["min_length"]) min_length = integer_in(json["min_length"], 0, kLongest);
  if (json["eos_token_id"]) end_tokens = few_token_ids(json["eos_token_id"]);
  for (const int32_t id : few_token_ids(json["stop_token_ids"])) end_tokens.push_back(id);
  for (const char* key : {"stop_strings", "stop"}) {
    if (json[key]) stop_strings = read_stop_strings(json[key]);
  }
}

void Settings::check_supported() const {
  if (unsupported_.empty()) return;
  reject("cameo does not implement '{}', which the request or the model's config sets{}",
         fmt::join(unsupported_, "', '"),
         unsupported_.contains("num_beams") ? "; send num_beams = 1 to do without beam search" : "");
}

}  // namespace cameo::tasks
