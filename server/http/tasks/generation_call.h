#pragma once

#include <memory>
#include <span>
#include <string>

#include "server/http/tasks/model_choice.h"
#include "server/json/writer.h"

namespace cameo::server {

// Writes generated text in the form that one route's clients expect. One thread at a time uses it.
class ReplyForm {
 public:
  virtual ~ReplyForm() = default;

  // Unless it is overridden, this answers with the JSON that write_whole() writes.
  virtual HttpResponse whole(const Inference& inference);
  virtual void write_whole(const Inference& inference, JsonWriter& json) = 0;

  // These return server-sent events, or nothing.
  virtual std::string events_for(const Inference& inference, const tasks::Completion& part) = 0;
  virtual std::string last_events(const Inference& /*inference*/) { return ""; }
};

// Returns a server-sent event with the JSON object whose members `write_members` writes.
std::string event_of(const std::function<void(JsonWriter&)>& write_members);

// Sends the request's body to the model's task, with parameters that win over it, and answers whole or as a stream.
void generate(const Exchange& exchange, const Servable& model, Parameters parameters, bool is_streamed,
              const std::shared_ptr<ReplyForm>& form);

// Does the same with the inputs that `read` gives to the inference, and the parameters that it returns.
void generate_from(const Exchange& exchange, const Servable& model, const std::function<Parameters(Inference&)>& read,
                   bool is_streamed, const std::shared_ptr<ReplyForm>& form);

}  // namespace cameo::server
