#pragma once

#include <memory>
#include <optional>
#include <string>

#include "tasks/chat/chat_template.h"
#include "tasks/decoding/decoder_graphs.h"
#include "tasks/decoding/decoding.h"
#include "tasks/decoding/settings.h"
#include "tasks/generation/spellings.h"
#include "tasks/text/text_model.h"

namespace cameo::tasks {

// This is the task of a decoder, with or without an encoder. Its jobs are Generations.
class Generator : public DecodingTask {
 public:
  struct Encoder {
    std::string path;
    GraphInputs inputs;
    GraphOutput states;
    int32_t decoder_start;  // The decoder's text begins with this token.
  };

  Generator(const Candidate& model, const GraphOutput& logits, std::optional<Encoder> its_encoder);

  Graphs graphs() const override {
    return {encoder ? encoder->path : "", decoder.path_with_past(), decoder.takes_chunks() && !encoder};
  }

  const Tokenizer tokenizer;
  const Spellings spellings;
  const DecoderGraphs decoder;
  const std::optional<Encoder> encoder;
  const Settings defaults;
  const ChatTemplate chat;

 private:
  std::unique_ptr<Job> prepare(const std::vector<NamedTensor>& given, const Parameters& parameters) const override;
};

}  // namespace cameo::tasks
