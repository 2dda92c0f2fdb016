#pragma once

#include <chrono>
#include <cstdint>
#include <future>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "cameo/model.h"

namespace cameo {

struct ClientOptions {
  std::string api_key;
  std::chrono::duration<double> timeout{600};  // This applies to each call, but not to a stream.

  // These hold PEM text, for a grpcs:// address. If `authority` is empty, the system's authorities are trusted. The
  // other two are for mutual TLS.
  std::string authority;
  std::string certificate;
  std::string private_key;
};

struct RemoteRequest {
  std::string model;
  std::vector<NamedTensor> inputs;
  std::vector<std::string> wanted;  // If this is empty, every output is returned.
  std::string version;              // If this is empty, the server chooses.

  // An id other than 0 makes the request a step of that sequence, whose state the server keeps.
  uint64_t sequence_id = 0;
  bool sequence_start = false;
  bool sequence_end = false;

  // These are for the model's task, as {"truncate", true} is.
  std::map<std::string, std::variant<bool, int64_t, double, std::string>> parameters;
};

// Calls any server that speaks the Open Inference Protocol over gRPC. Many threads may use one client at once. Failures
// are thrown as an Error with the server's code and message.
class Client {
 public:
  // `address` is HOST:PORT or grpc://HOST:PORT, or for TLS grpcs://HOST:PORT. The first call connects.
  explicit Client(const std::string& address, const ClientOptions& options = {});

  // Waits for the calls that are under way.
  ~Client();

  // Returns the names, types and shapes of the model's inputs and outputs. The protocol tells no more.
  ModelInfo info(const std::string& model, const std::string& version = "") const;

  std::vector<NamedTensor> infer(const RemoteRequest& request) const { return infer_async(request).get(); }
  std::future<std::vector<NamedTensor>> infer_async(const RemoteRequest& request) const;

 private:
  friend class ClientStream;
  class Connection;
  std::unique_ptr<Connection> connection_;
};

// Sends requests that reach the server in order, as the steps of a sequence must. One thread may send while another
// receives. The server stops reading from a client that leaves many replies unread.
class ClientStream {
 public:
  // The client must outlive the stream.
  explicit ClientStream(const Client& client);

  // Cancels the requests that are unanswered.
  ~ClientStream();

  void send(const RemoteRequest& request);

  // Waits for the next reply. If its request failed this throws, and the stream goes on.
  std::vector<NamedTensor> receive();

 private:
  struct Rpc;
  std::unique_ptr<Rpc> call_;
};

}  // namespace cameo
