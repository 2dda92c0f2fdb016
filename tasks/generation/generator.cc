#include "tasks/generation/generator.h"

#include <algorithm>
#include <filesystem>

#include "tasks/folders/layout.h"
#include "tasks/generation/generation.h"

namespace cameo::tasks {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kGenerationConfig = "generation_config.json";
constexpr std::string_view kGenaiConfig = "genai_config.json";

Settings read_defaults(const Candidate& model) {
  Settings settings;
  if (model.files.has(kGenaiConfig)) {
    model.files.read(kGenaiConfig, [&](JsonView json) {
      settings.end_tokens = read_token_ids(json["model"]["eos_token_id"]);
      settings.read_defaults(json["search"]);
    });
    return settings;
  }
  model.files.read(model.files.has(kGenerationConfig) ? kGenerationConfig : "config.json", [&](JsonView json) {
    settings.end_tokens = read_token_ids(model.config["eos_token_id"]);
    settings.read_defaults(json);
  });
  return settings;
}

int64_t read_context_length(const Candidate& model) {
  constexpr int64_t kUsual = 2048;
  const JsonFile genai = model.files.json(kGenaiConfig), tokenizer = model.files.json("tokenizer_config.json");
  for (const JsonView length :
       {genai["model"]["context_length"], model.config["max_position_embeddings"], model.config["n_positions"],
        model.config["max_seq_len"], tokenizer["model_max_length"]}) {
    // transformers writes 1e30 for a tokenizer that has no limit.
    if (length.is_integer() && length.integer() > 1 && length.integer() <= INT32_MAX) return length.integer();
  }
  return kUsual;
}

bool has_input(const ModelInfo& graph, std::string_view name) {
  return std::ranges::count(graph.inputs, name, &Port::name) > 0;
}

// Returns nothing if the encoder takes something other than text.
std::optional<Generator::Encoder> read_encoder(const Candidate& model) {
  const std::optional<std::string> path = encoder_beside(model.graph_path);
  if (!path) reject("it needs an encoder, which cameo looks for only beside a decoder_model or decoder_model_merged");
  const ModelInfo graph = read_model_info(*path);
  if (!has_input(graph, "input_ids")) return std::nullopt;
  const Candidate encoder{graph, model.files, model.original, model.config, model.setup, *path, model.settings};
  const std::optional<GraphOutput> states = GraphOutput::find(encoder, {"last_hidden_state"}, 3);
  if (!states) reject("{} has no output 'last_hidden_state'", *path);

  constexpr std::string_view kStart = "decoder_start_token_id";
  const JsonFile config = model.files.json(kGenerationConfig);
  const TokenIds start = read_token_ids(config[kStart] ? config[kStart] : model.config[kStart]);
  if (start.size() != 1) reject("its config must give one {}", kStart);
  return Generator::Encoder{*path, GraphInputs(graph), *states, start[0]};
}

}  // namespace

Generator::Generator(const Candidate& model, const GraphOutput& logits, std::optional<Encoder> its_encoder)
    : tokenizer(*model.setup.tokenizer),
      spellings(tokenizer),
      decoder(model, logits),
      encoder(std::move(its_encoder)),
      defaults(read_defaults(model)),
      chat(model.files) {
  info_ = {.name = std::string(kGeneration),
           .inputs = {optional_port("text_input", DType::kString), optional_port("text", DType::kString),
                      optional_port("request", DType::kString), optional_port("stream", DType::kBool)},
           .outputs = {port("text_output", DType::kString), port("finish_reason", DType::kString),
                       port("token_count", DType::kInt64)},
           .wanted = {logits.name},
           .max_tokens = read_context_length(model),
           .details = {{"chat", chat.exists() ? "yes" : "no"}}};
  if (chat.fault()) model.setup.warnings.push_back(fmt::format("it cannot chat: {}", chat.fault()->what()));
}

std::unique_ptr<Job> Generator::prepare(const std::vector<NamedTensor>& given, const Parameters& parameters) const {
  return std::make_unique<Generation>(*this, GenerationRequest(*this, given, parameters));
}

TaskPtr recognise_generation(const Candidate& model) {
  const std::optional<GraphOutput> logits = GraphOutput::find(model, {"logits"}, 3);
  const bool generates = model.is("ForCausalLM") || model.is("LMHeadModel") || model.is("ForConditionalGeneration") ||
                         model.is("MarianMTModel") || model.files.has(kGenaiConfig);
  if (!generates || !logits || !takes_text(model)) return nullptr;
  if (fs::path(model.graph_path).filename().string().starts_with("decoder_with_past_model")) {
    model.setup.warnings.emplace_back(
        "it cannot read a prompt; to generate, give decoder_model_merged or decoder_model");
    return nullptr;
  }
  if (!has_input(model.graph, "encoder_hidden_states"))
    return std::make_unique<Generator>(model, *logits, std::nullopt);
  std::optional<Generator::Encoder> encoder = read_encoder(model);
  return encoder ? std::make_unique<Generator>(model, *logits, std::move(encoder)) : nullptr;
}

}  // namespace cameo::tasks
