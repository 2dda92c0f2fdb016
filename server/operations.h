#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "cameo/error.h"
#include "server/admission/access.h"

namespace google::protobuf {
class Message;
}

namespace cameo::server {

class Service;

using Message = google::protobuf::Message;
using MessagePtr = std::shared_ptr<Message>;

// An Operation is any call of the protocol other than inference. Over gRPC its request arrives as a message, and over
// HTTP that message is built from the route and the body.
struct Operation {
  // The kind decides which thread runs the call, so that a slow call holds up no network thread.
  enum class Kind { kAtOnce, kReadsDisk, kFindsModel, kLoads, kUnloads };
  using Respond = std::function<void(const Message& reply, const std::optional<Error>& error)>;

  std::string name;  // This is the name of the RPC.
  Permission permission;
  Kind kind;
  const Message& request_type;
  const Message& reply_type;
  std::function<void(Service&, const Message& request, Message& reply, const std::stop_token&)> answer;

  // This never blocks, because slow work goes to other threads. A load ends early if `stop` is requested.
  void perform(Service& service, MessagePtr request, std::stop_token stop, Respond respond) const;
};

const std::vector<Operation>& operations();

}  // namespace cameo::server
