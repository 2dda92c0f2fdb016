#include "server/http/server.h"

#include <atomic>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/ssl/context.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/steady_timer.hpp>
#include <list>
#include <thread>
#include <unordered_set>

#include "server/diagnostics/errors.h"
#include "server/http/request_reader.h"
#include "server/request/inference.h"

namespace cameo::server {
namespace {

namespace asio = boost::asio;
using namespace std::chrono_literals;
using asio::ip::tcp;
using boost::system::error_code;

using Executor = asio::io_context::executor_type;
using Socket = asio::basic_stream_socket<tcp, Executor>;
using Timer = asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, Executor>;
using ReusePort = asio::detail::socket_option::boolean<SOL_SOCKET, SO_REUSEPORT>;
using Completion = std::function<void(const error_code&, size_t bytes)>;

constexpr size_t kHeadReadBytes = 8 << 10;
constexpr size_t kBodyReadBytes = 256 << 10;
constexpr size_t kProgressBytes = 64 << 10;  // a client that moves fewer within its timeout has stalled
constexpr double kIdleTimeouts = 10;         // between requests, a client may rest for this many of them
constexpr Seconds kLinger = 5s;

// What the connections of one port share.
struct Site {
  std::unique_ptr<HttpHandler> handler;
  Limits limits;
  std::optional<asio::ssl::context> tls;
  std::atomic<size_t> connections = 0;
};

class Connection;

// One thread, and the connections that it alone touches.
struct IoThread {
  asio::io_context context{1};
  asio::executor_work_guard<Executor> running = asio::make_work_guard(context);
  std::unordered_set<std::shared_ptr<Connection>> connections;
  bool stopped = false;
  std::thread thread;
};

// Reads a request, waits for its response, writes it, and begins again. A read is open even during the wait, so as to
// notice a client that goes away.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Site& site, IoThread& io, Socket socket)
      : running_(io.context.get_executor()),
        site_(site),
        io_(io),
        socket_(std::move(socket)),
        timer_(io.context),
        is_surplus_(++site.connections > site.limits.http_connections) {}

  void start() {
    io_.connections.insert(shared_from_this());
    if (io_.stopped) return close();
    error_code ignored;
    socket_.set_option(tcp::no_delay(true), ignored);
    time_out_in(is_surplus_ ? kLinger : site_.limits.client_timeout);
    if (!site_.tls) return greet();
    tls_.emplace(socket_, *site_.tls);
    tls_->async_handshake(asio::ssl::stream_base::server, [self = shared_from_this()](const error_code& error) {
      error ? self->close() : self->greet();
    });
  }

  void close() {
    if (std::exchange(state_, State::kClosed) == State::kClosed) return;
    if (cancel_) std::exchange(cancel_, {})();
    error_code ignored;
    socket_.close(ignored);
    timer_.cancel();
    --site_.connections;
    io_.connections.erase(shared_from_this());
  }

 private:
  enum class State { kOpening, kReading, kHandling, kWriting, kLingering, kClosed };

  void greet() {
    if (!is_surplus_) return await_request();
    respond(HttpResponse::error(
        503, fmt::format("the server has --http-max-connections, {}, open already", site_.limits.http_connections)));
  }

  void await_request() {
    state_ = State::kReading;
    reader_.emplace(*site_.handler, site_.limits.http_body_bytes);
    parse();
  }

  void read() {
    if (std::exchange(is_reading_, true)) return;
    const bool is_busy = state_ == State::kLingering || (reader_ && reader_->stage() == RequestReader::Stage::kBody);
    const size_t size = is_busy ? kBodyReadBytes : kHeadReadBytes;
    if (block_.size() != size) block_ = std::vector<char>(size);
    Completion done = [self = shared_from_this()](const error_code& error, size_t bytes) {
      self->on_read(error, bytes);
    };
    tls_ ? tls_->async_read_some(asio::buffer(block_), std::move(done))
         : socket_.async_read_some(asio::buffer(block_), std::move(done));
  }

  void on_read(const error_code& error, size_t bytes) {
    is_reading_ = false;
    if (error || state_ == State::kClosed) return close();
    if (state_ == State::kLingering) return read();
    unread_.append(block_.data(), bytes);
    if (state_ != State::kReading) return;
    reader_->has_begun() ? count_progress(bytes) : time_out_in(site_.limits.client_timeout);
    parse();
  }

  void parse() {
    unread_.erase(0, reader_->read(unread_));
    if (reader_->refusal()) return respond(std::move(*reader_->refusal()));
    if (reader_->stage() == RequestReader::Stage::kDone) return handle();
    if (!reader_->take_continue()) return read();

    write(Rope("HTTP/1.1 100 Continue\r\n\r\n"), [this] {
      state_ = State::kReading;
      parse();
    });
  }

  void handle() {
    state_ = State::kHandling;
    timer_.expires_at(kNever);
    cancel_ = site_.handler->handle(reader_->take_request(), [self = shared_from_this()](HttpResponse response) {
      asio::post(self->io_.context,
                 [self, response = std::move(response)]() mutable { self->respond(std::move(response)); });
    });
    unread_.shrink_to_fit();
    if (unread_.empty()) read();
  }

  void respond(HttpResponse response) {
    cancel_ = nullptr;
    on_end_ = std::move(response.on_end);
    if (state_ == State::kClosed) return end_response(false);
    const bool keep_alive = reader_ && reader_->keeps_alive();
    Rope message(response_head(response, keep_alive));
    if (!reader_ || !reader_->is_head_request()) message.append(response.body);
    write(std::move(message), [this, keep_alive] {
      end_response(true);
      if (!keep_alive) return linger();
      time_out_in(site_.limits.client_timeout * kIdleTimeouts);
      await_request();
    });
  }

  void end_response(bool was_sent) {
    if (on_end_) std::exchange(on_end_, {})(was_sent);
  }

  void write(Rope message, std::function<void()> next) {
    state_ = State::kWriting;
    time_out_in(site_.limits.client_timeout);
    outgoing_ = std::move(message);
    write_from(0, std::move(next));
  }

  void write_from(size_t sent, std::function<void()> next) {
    if (sent == outgoing_.size()) {
      outgoing_ = {};
      return next();
    }
    std::vector<asio::const_buffer> buffers;
    size_t skipped = sent;
    for (const Rope::Piece& piece : outgoing_.pieces()) {
      if (skipped < piece.bytes.size()) buffers.push_back(asio::buffer(piece.bytes.substr(skipped)));
      skipped -= std::min(skipped, piece.bytes.size());
    }
    Completion done = [self = shared_from_this(), sent, next = std::move(next)](const error_code& error, size_t bytes) {
      if (error || self->state_ == State::kClosed) {
        // A client may read the whole response and leave before this runs.
        self->end_response(sent + bytes == self->outgoing_.size());
        return self->close();
      }
      self->count_progress(bytes);
      self->write_from(sent + bytes, next);
    };
    tls_ ? tls_->async_write_some(buffers, std::move(done)) : socket_.async_write_some(buffers, std::move(done));
  }

  // Closing with input unread would reset the connection, and the client might lose the response.
  void linger() {
    state_ = State::kLingering;
    error_code ignored;
    socket_.shutdown(tcp::socket::shutdown_send, ignored);
    time_out_in(kLinger);
    read();
  }

  void count_progress(size_t bytes) {
    progress_ += bytes;
    if (progress_ >= kProgressBytes) time_out_in(site_.limits.client_timeout);
  }

  void time_out_in(Seconds wait) {
    progress_ = 0;
    timer_.expires_at(after(Clock::now(), wait));
    timer_.async_wait([self = shared_from_this()](const error_code& cancelled) {
      if (!cancelled && self->timer_.expiry() <= Clock::now()) self->on_timeout();
    });
  }

  void on_timeout() {
    if (state_ != State::kReading || !reader_->has_begun()) return close();
    respond(HttpResponse::error(408, "the request stalled for longer than --client-timeout-secs"));
  }

  // Keeps the loop alive until the handler has responded, even after a close.
  const asio::executor_work_guard<Executor> running_;
  Site& site_;
  IoThread& io_;
  Socket socket_;
  std::optional<asio::ssl::stream<Socket&>> tls_;
  Timer timer_;
  const bool is_surplus_;

  State state_ = State::kOpening;
  bool is_reading_ = false;
  size_t progress_ = 0;
  std::vector<char> block_;
  std::string unread_;
  std::optional<RequestReader> reader_;
  HttpHandler::Cancel cancel_;
  Rope outgoing_;
  std::function<void(bool was_sent)> on_end_;
};

asio::ssl::context tls_context(const TlsFiles& files) {
  asio::ssl::context context(asio::ssl::context::tls_server);
  const auto check = [](const std::string& path, const auto& load) {
    error_code error;
    load(error);
    if (error) reject("cannot use {} for TLS: {}", path, error.message());
  };
  SSL_CTX_set_min_proto_version(context.native_handle(), TLS1_2_VERSION);
  check(files.certificate, [&](error_code& error) { context.use_certificate_chain_file(files.certificate, error); });
  check(files.key, [&](error_code& error) { context.use_private_key_file(files.key, asio::ssl::context::pem, error); });
  if (files.client_authority.empty()) return context;

  check(files.client_authority, [&](error_code& error) { context.load_verify_file(files.client_authority, error); });
  context.set_verify_mode(asio::ssl::verify_peer | asio::ssl::verify_fail_if_no_peer_cert);
  // Without a name for its sessions, OpenSSL fails each client that tries to resume one.
  constexpr unsigned char kSessionName[] = "cameo";
  SSL_CTX_set_session_id_context(context.native_handle(), kSessionName, sizeof kSessionName);
  return context;
}

class HttpServer : public FrontEnd {
 public:
  HttpServer(std::unique_ptr<HttpHandler> handler, const Endpoint& endpoint, const Limits& limits)
      : site_{std::move(handler), limits},
        io_threads_(endpoint.threads),
        acceptor_(io_threads_.front().context),
        retry_(io_threads_.front().context) {
    if (!endpoint.tls.certificate.empty()) site_.tls = tls_context(endpoint.tls);
    try {
      const asio::ip::address address =
          asio::ip::make_address(endpoint.host == "localhost" ? "127.0.0.1" : endpoint.host);
      const tcp::endpoint local(address, endpoint.port);
      acceptor_.open(local.protocol());
      acceptor_.set_option(tcp::acceptor::reuse_address(true));
      acceptor_.set_option(ReusePort(endpoint.shares_port));
      acceptor_.bind(local);
      acceptor_.listen();
    } catch (const boost::system::system_error& error) {
      fail(ErrorCode::kUnavailable, "cannot serve HTTP on {}:{}: {}", endpoint.host, endpoint.port,
           error.code().message());
    }
    port_ = acceptor_.local_endpoint().port();
    accept(io_threads_.begin());
    for (IoThread& io : io_threads_) io.thread = std::thread([&io] { io.context.run(); });
  }

  int port() const override { return port_; }

  // The first loop accepts for the others, so it ends before them.
  void stop() override {
    asio::post(io_threads_.front().context, [this] {
      acceptor_.close();
      retry_.cancel();
    });
    for (IoThread& io : io_threads_) {
      asio::post(io.context, [&io] {
        io.stopped = true;
        for (const auto& connection : std::exchange(io.connections, {})) connection->close();
      });
      io.running.reset();
      io.thread.join();
    }
  }

 private:
  // Hands the connections to the loops in turn.
  void accept(std::list<IoThread>::iterator io) {
    acceptor_.async_accept(io->context, [this, io](const error_code& error, Socket socket) {
      if (!acceptor_.is_open()) return;
      if (error) {
        // Most likely no file descriptor is left, and trying again at once would only spin.
        retry_.expires_after(100ms);
        return retry_.async_wait([this, io](const error_code&) { accept(io); });
      }
      // Those over the limit are told why, up to as many again.
      if (site_.connections < 2 * site_.limits.http_connections) {
        asio::post(io->context,
                   [connection = std::make_shared<Connection>(site_, *io, std::move(socket))] { connection->start(); });
      }
      accept(std::next(io) == io_threads_.end() ? io_threads_.begin() : std::next(io));
    });
  }

  Site site_;
  std::list<IoThread> io_threads_;
  asio::basic_socket_acceptor<tcp, Executor> acceptor_;
  Timer retry_;
  int port_ = 0;
};

}  // namespace

std::unique_ptr<FrontEnd> listen_http(std::unique_ptr<HttpHandler> handler, const Endpoint& endpoint,
                                      const Limits& limits) {
  return std::make_unique<HttpServer>(std::move(handler), endpoint, limits);
}

}  // namespace cameo::server
