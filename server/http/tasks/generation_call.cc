#include "server/http/tasks/generation_call.h"

#include <mutex>

#include "server/transport/unsent_parts.h"
#include "tasks/support/errors.h"

namespace cameo::server {
namespace {

std::string as_event(std::string_view data) { return "data: " + std::string(data) + "\n\n"; }

// Carries parts from the thread that generates them to a connection, which asks for more whenever it can write.
class EventStream : public std::enable_shared_from_this<EventStream> {
 public:
  EventStream(Exchange exchange, std::shared_ptr<ReplyForm> form)
      : exchange_(std::move(exchange)), form_(std::move(form)) {}

  void add(const tasks::Completion& part) {
    const std::lock_guard lock(mutex_);
    parts_.add(part);
    flush();
  }

  void end() {
    const std::lock_guard lock(mutex_);
    has_ended_ = true;
    // The status is sent only with the first token, so an early failure still gets its own.
    if (!has_begun_ && exchange_.inference->error) return exchange_.fail(*exchange_.inference->error);
    flush();
  }

 private:
  void flush() {
    if (!std::exchange(has_begun_, true)) return exchange_.respond(head());
    if (!deliver_) return;
    std::string events;
    while (!parts_.empty()) events += form_->events_for(*exchange_.inference, parts_.take());
    if (has_ended_ && !std::exchange(has_sent_end_, true)) events += last_events();
    if (!events.empty() || has_ended_) std::exchange(deliver_, nullptr)(std::move(events));
  }

  HttpResponse head() {
    // The last header keeps nginx from holding the events back.
    HttpResponse response{200,
                          {{"Content-Type", "text/event-stream; charset=utf-8"},
                           {"Cache-Control", "no-cache"},
                           {"X-Accel-Buffering", "no"}}};
    response.next_piece = [self = shared_from_this()](HttpResponse::Deliver deliver) {
      const std::lock_guard lock(self->mutex_);
      self->deliver_ = std::move(deliver);
      self->flush();
    };
    return response;
  }

  std::string last_events() const {
    const std::optional<Error>& error = exchange_.inference->error;
    if (!error) return form_->last_events(*exchange_.inference);
    return as_event(exchange_.refuse(status_of(error->code()), error->what()).body.pieces().at(0).bytes);
  }

  const Exchange exchange_;
  const std::shared_ptr<ReplyForm> form_;

  std::mutex mutex_;
  UnsentParts parts_;
  HttpResponse::Deliver deliver_;  // This is set while the connection waits.
  bool has_begun_ = false;
  bool has_ended_ = false;
  bool has_sent_end_ = false;
};

void send_whole(const Exchange& exchange, const std::shared_ptr<ReplyForm>& form) {
  if (exchange.inference->error) return exchange.fail(*exchange.inference->error);
  // A generation has reserved the memory for its reply, so this is never refused.
  exchange.service.convert(exchange.inference->overhead.bytes(), [exchange, form] {
    HttpResponse response;
    if (const auto error = attempt([&] { response = form->whole(*exchange.inference); })) return exchange.fail(*error);
    response.is_counted = true;
    response.on_end = [inference = exchange.inference](bool /*was_sent*/) {};
    exchange.respond(std::move(response));
  });
}

}  // namespace

HttpResponse ReplyForm::whole(const Inference& inference) {
  JsonWriter json;
  write_whole(inference, json);
  return HttpResponse::json(json.take());
}

std::string event_of(const std::function<void(JsonWriter&)>& write_members) {
  JsonWriter json;
  json.object([&] { write_members(json); });
  return as_event(json.written());
}

void generate(const Exchange& exchange, const Servable& model, Parameters parameters, bool is_streamed,
              const std::shared_ptr<ReplyForm>& form) {
  const auto read = [&](Inference& inference) {
    inference.inputs = {{"request", Tensor::of<std::string>({1}, {std::string(exchange.request->body.bytes())})}};
    return std::move(parameters);
  };
  generate_from(exchange, model, read, is_streamed, form);
}

void generate_from(const Exchange& exchange, const Servable& model, const std::function<Parameters(Inference&)>& read,
                   bool is_streamed, const std::shared_ptr<ReplyForm>& form) {
  Inference& inference = *exchange.inference;
  inference.model = model.name();
  inference.traceparent = exchange.request->header("traceparent").value_or("");
  const auto decode = [&] {
    Parameters parameters = read(inference);
    parameters.add("stream", is_streamed);
    inference.parameters = std::make_shared<Parameters>(std::move(parameters));
  };
  if (!is_streamed) return exchange.service.infer(exchange.inference, decode, [=] { send_whole(exchange, form); });

  const auto stream = std::make_shared<EventStream>(exchange, form);
  inference.on_part = [&alive = *stream](const tasks::Completion& part) { alive.add(part); };
  exchange.service.infer(exchange.inference, decode, [stream] { stream->end(); });
}

}  // namespace cameo::server
