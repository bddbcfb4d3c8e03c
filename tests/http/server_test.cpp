#include "http/server.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include <cstdlib>
#include <thread>

#include "http/request_reader.hpp"
#include "tests/http/fake_service.hpp"
#include "tests/http/loopback_client.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/scratch_folder.hpp"

namespace troupe::test {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view get_health = "GET /health HTTP/1.1\r\n\r\n";
constexpr std::string_view whole = R"({"prompt": "a"})";
constexpr std::string_view streamed = R"({"prompt": "a", "stream": true})";
constexpr std::string_view chunked_head =
    "POST /tokenize HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";

std::string completion(std::string_view body, std::string_view headers = "",
                       std::string_view version = "1.1") {
  return fmt::format("POST /v1/completions HTTP/{}\r\n{}Content-Length: {}\r\n\r\n{}", version,
                     headers, body.size(), body);
}

/// Waits for the server's thread. The limit only keeps a failure from hanging.
template <class Condition>
bool eventually(Condition holds) {
  for (const time_point limit = steady_clock::now() + 60s; !holds();) {
    if (steady_clock::now() > limit) {
      return false;
    }
    std::this_thread::sleep_for(1ms);
  }
  return true;
}

bool is_dropped(const fake_stream& stream) {
  return eventually([&] { return stream.dropped.load(); });
}

bool answers_health(loopback_client& client) {
  client.send(get_health);
  return client.read_reply().status == 200;
}

class running_server {
public:
  explicit running_server(fake_service& service, const connection_limits& limits = {},
                          server_options options = {.port = 0})
      : server_(std::move(options), limits), thread_([this, &service] { server_.run(service); }) {}

  ~running_server() {
    server_.stop();
    thread_.join();
  }

  std::uint16_t port() const { return server_.port(); }

private:
  http_server server_;
  std::thread thread_;
};

struct server_fixture {
  fake_service service;
  running_server server{service};
  loopback_client client{server.port()};
};

/// More than the kernel's buffers hold, and enough deltas for an acknowledgement.
void flood(const fake_stream& stream) {
  stream.accept();
  for (int count = 0; count < 32; ++count) {
    stream.say(std::string(std::size_t{1} << 20, 'x'));
  }
}

TEST_CASE("a request is read the same however its bytes are cut") {
  const std::string bytes =
      "POST http://localhost/a%20b?c=d HTTP/1.1\r\nX-One: 1\r\nTransfer-Encoding: "
      "chunked\r\n\r\n"
      "3;note\r\nabc\r\n2\r\nde\r\n0\r\nX-Trailer: 2\r\n\r\n";
  for (std::size_t step = 1; step <= bytes.size(); ++step) {
    request_reader reader({});
    std::string pending;
    for (std::size_t at = 0; at < bytes.size(); at += step) {
      REQUIRE_FALSE(reader.done());
      pending += bytes.substr(at, step);
      pending.erase(0, reader.feed(pending, time_point(std::chrono::seconds(at))));
    }
    const std::size_t last_head_byte = bytes.find("3;note") - 1;
    REQUIRE(reader.done());
    CHECK(pending.empty());
    CHECK(reader.request().path == "/a%20b");
    CHECK(reader.request().headers.size() == 2);
    CHECK(reader.request().body == "abcde");
    CHECK((reader.request().arrival ==
           time_point(std::chrono::seconds(last_head_byte / step * step))));
  }
}

TEST_CASE("a request that is malformed or past a limit is refused, and its connection closed") {
  std::string many_headers;
  while (many_headers.size() < 2000) {
    many_headers += "X-Filler: 0123456789\r\n";
  }
  const std::string filler(2000, 'a');
  const std::vector<std::pair<std::string, int>> cases{
      {"hello there\r\n\r\n", 400},
      {"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 400},
      {"POST /tokenize HTTP/1.1\r\nContent-Length: many\r\n\r\n", 400},
      {"POST /tokenize HTTP/1.1\r\nTransfer-Encoding: gzip\r\n\r\n", 400},
      {std::string(chunked_head) + "zz\r\n", 400},
      {"GET /" + filler, 431},
      {completion(whole, many_headers), 431},
      {std::string(chunked_head) + "1;" + filler, 431},
      {completion(std::string(8 << 20, ' ')), 413},
      {"POST /tokenize HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 1001\r\n\r\n", 413},
      {std::string(chunked_head) + "7d0\r\n" + filler, 413},
  };
  fake_service service;
  const running_server server(service, {.header_bytes = 1000, .body_bytes = 1000});
  for (const auto& [bytes, status] : cases) {
    INFO(bytes.substr(0, 80));
    loopback_client client(server.port());
    client.send(bytes);
    const received_reply reply = client.read_reply();
    CHECK(reply.status == status);
    CHECK_THAT(reply.body, mentions(R"({"error":{"message":"the request)"));
    CHECK(client.read_to_close().empty());
  }
}

TEST_CASE("a port in use or an empty host fails at once and names the way out") {
  const http_server first({.port = 0});
  CHECK_THAT(error_of([&] { http_server({.port = first.port()}); }), mentions("--port"));
  CHECK_THAT(error_of([] { http_server({.host = "", .port = 0}); }), mentions("--host"));
}

TEST_CASE("a client that comes before the server runs is served, and an early stop counts") {
  fake_service service;
  http_server server({.port = 0});
  loopback_client client(server.port());
  client.send(get_health);
  std::thread thread([&] { server.run(service); });
  CHECK(client.read_reply().status == 200);
  server.stop();
  thread.join();

  http_server stopped({.port = 0});
  stopped.stop();
  stopped.run(service);
  CHECK_THROWS(loopback_client(stopped.port()));
}

TEST_CASE_METHOD(server_fixture, "a stream arrives token by token, and its connection is kept") {
  client.send(completion(streamed, "X-Request-Id: job\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n"));
  const fake_stream& stream = service.stream(0);
  stream.accept();
  CHECK_THAT(client.read_through("\r\n\r\n"), mentions("X-Request-Id: job\r\n"));
  stream.say("first");
  CHECK_THAT(client.read_through("\n\n\r\n"), mentions("first"));
  stream.finish("second");
  CHECK_THAT(client.read_through("data: [DONE]\n\n\r\n0\r\n\r\n"), mentions("second"));
  CHECK(answers_health(client));
}

TEST_CASE_METHOD(server_fixture, "an HTTP/1.0 stream has no chunks and ends with a close") {
  client.send(completion(streamed, "Connection: keep-alive\r\n", "1.0"));
  service.stream(0).accept();
  CHECK_THAT(client.read_through("\r\n\r\n"),
             mentions("Connection: close") && !mentions("chunked"));
  service.stream(0).finish("x");
  const std::string body = client.read_to_close();
  CHECK(body.starts_with("data: {"));
  CHECK(body.ends_with("}\n\ndata: [DONE]\n\n"));
}

TEST_CASE_METHOD(server_fixture, "100-continue is answered before the body, and HEAD without one") {
  client.send("POST /tokenize HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 15\r\n\r\n");
  CHECK(client.read_through("\r\n\r\n") == "HTTP/1.1 100 Continue\r\n\r\n");
  client.send(whole);
  CHECK_THAT(client.read_reply().body, mentions(R"("tokens":[1])"));

  client.send("HEAD /health HTTP/1.1\r\nConnection: close\r\n\r\n");
  CHECK(client.read_through("\r\n\r\n").starts_with("HTTP/1.1 200 OK"));
  CHECK(client.read_to_close().empty());
}

TEST_CASE_METHOD(server_fixture, "pipelined requests are answered in order") {
  client.send(completion(whole) + "GET /version HTTP/1.1\r\n\r\nGET /me");
  const fake_stream& stream = service.stream(0);
  client.send("trics HTTP/1.1\r\n\r\n");
  loopback_client other(server.port());
  CHECK(answers_health(other));
  stream.accept();
  stream.finish("x");
  CHECK_THAT(client.read_reply().body, mentions("text_completion"));
  CHECK_THAT(client.read_reply().body, mentions("version"));
  CHECK(client.read_reply().body.starts_with(service.metrics()));
}

TEST_CASE_METHOD(server_fixture, "a close drops the stream while nothing is being written") {
  client.send(completion(GENERATE(whole, streamed)));
  const fake_stream& stream = service.stream(0);
  if (GENERATE(false, true)) {
    stream.accept();
    client.send(get_health);
  }
  CHECK_FALSE(stream.dropped);
  client.close();
  CHECK(is_dropped(stream));
}

TEST_CASE_METHOD(server_fixture, "a reader that stops gets no credit and holds up nobody") {
  client.send(completion(streamed));
  const fake_stream& stream = service.stream(0);
  flood(stream);
  loopback_client other(server.port());
  CHECK(answers_health(other));
  CHECK(stream.acknowledged == 0);
  stream.finish("x");
  CHECK(client.read_reply().body.size() > std::size_t{32} << 20);
}

TEST_CASE("idle clients, slow senders and stalled readers are let go") {
  fake_service service;
  SECTION("idle") {
    const running_server server(service, {.idle = 1ms});
    CHECK(loopback_client(server.port()).read_to_close().empty());
  }
  SECTION("idle after a stray line break") {
    const running_server server(service, {.sending = 1ms, .idle = 1s});
    loopback_client client(server.port());
    client.send(fmt::format("{0}\r\n{0}\r\n", get_health));
    CHECK(client.read_reply().status == 200);
    CHECK(client.read_reply().status == 200);
    CHECK(client.read_to_close().empty());
  }
  SECTION("slow") {
    const running_server server(service, {.sending = 1ms});
    loopback_client client(server.port());
    client.send(GENERATE(std::string_view("GET /hea"), chunked_head));
    CHECK_THAT(client.read_reply().body, mentions("request_too_slow"));
    CHECK(client.read_to_close().empty());
  }
  SECTION("stalled") {
    const running_server server(service, {.stalled_reader = 1ms});
    const loopback_client client(server.port());
    client.send(completion(streamed));
    flood(service.stream(0));
    CHECK(is_dropped(service.stream(0)));
  }
}

TEST_CASE("a client that never finishes TLS's handshake is let go") {
  const scratch_folder folder;
  const std::filesystem::path both = folder.path() / "both.pem";
  const std::string make = fmt::format(
      "openssl req -x509 -nodes -newkey ed25519 -subj /CN=a -keyout - >'{}' 2>/dev/null",
      both.string());
  REQUIRE(std::system(make.c_str()) == 0);  // NOLINT(bugprone-command-processor)
  fake_service service;
  const running_server server(service, {.handshake = 50ms}, {.port = 0, .tls = {both}});
  loopback_client client(server.port());
  client.send(GENERATE(std::string_view(), std::string_view("\x16\x03\x01")));
  CHECK(client.read_to_close().empty());
}

TEST_CASE("past the limit of connections a request gets 503, and probes are still answered") {
  fake_service service;
  const running_server server(service, {}, {.port = 0, .max_connections = 1});
  loopback_client first(server.port());
  first.send(completion(whole));
  const fake_stream& stream = service.stream(0);
  loopback_client second(server.port());
  CHECK(answers_health(second));
  second.send(completion(whole));
  const received_reply refusal = second.read_reply();
  CHECK(refusal.status == 503);
  CHECK_THAT(refusal.head, mentions("Retry-After: 1") && mentions("Connection: close"));
  CHECK_THAT(refusal.body, mentions("--max-connections"));

  stream.accept();
  stream.finish("x");
  CHECK(first.read_reply().status == 200);
  CHECK(answers_health(first));
  loopback_client third(server.port());
  third.send("GET /v1/models HTTP/1.1\r\n\r\n");
  CHECK(third.read_reply().status == 200);
}

TEST_CASE("a newcomer takes the place of the longest idle connection, never of a busy one") {
  fake_service service;
  const running_server server(service, {.spare_connections = 2}, {.port = 0, .max_connections = 1});
  loopback_client busy(server.port());
  busy.send(completion(whole));
  const fake_stream& stream = service.stream(0);
  loopback_client used_lately(server.port());
  loopback_client idle(server.port());
  CHECK(answers_health(idle));
  CHECK(answers_health(used_lately));
  CHECK(answers_health(used_lately));

  loopback_client newcomer(server.port());
  CHECK(answers_health(newcomer));
  CHECK(idle.read_to_close().empty());
  CHECK(answers_health(used_lately));
  CHECK_FALSE(stream.dropped);
}

TEST_CASE("bodies share a budget, whose end is kept for small ones") {
  constexpr std::size_t large_bytes = 600'000;
  const std::string large = std::string(whole) + std::string(large_bytes - whole.size(), ' ');
  const auto head = [](std::size_t bytes) {
    return fmt::format(
        "POST /tokenize HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: {}\r\n\r\n", bytes);
  };
  fake_service service;
  const running_server server(service, {.all_bodies_bytes = 4 * large_bytes / 3 + 100});
  const auto status_of = [&](std::string_view bytes) {
    loopback_client client(server.port());
    client.send(bytes);
    return client.read_reply().status;
  };
  const auto in_a_chunk = [](std::string_view body) {
    return fmt::format("{}{:x}\r\n{}\r\n0\r\n\r\n", chunked_head, body.size(), body);
  };
  loopback_client holder(server.port());
  holder.send(head(large_bytes));
  REQUIRE_THAT(holder.read_through("\r\n\r\n"), mentions("100 Continue"));
  const auto is_refused = [&](std::size_t bytes) {
    loopback_client other(server.port());
    other.send(head(bytes));
    return other.read_through("\r\n\r\n").starts_with("HTTP/1.1 429");
  };
  CHECK_FALSE(is_refused(large_bytes));  // A size that is only told holds nothing.
  holder.send(large.substr(0, large_bytes - 1));
  // So little lacks room only once the holder has paid for all.
  CHECK(eventually([&] { return is_refused(70'000); }));
  CHECK(status_of(in_a_chunk(large.substr(0, 100'000))) == 429);
  CHECK(status_of(in_a_chunk(large.substr(0, 10'000))) == 200);

  holder.send(" ");
  CHECK(holder.read_reply().status == 200);
  CHECK(eventually([&] { return status_of(in_a_chunk(large.substr(0, 100'000))) == 200; }));
}

TEST_CASE("a request without the key is refused before its body") {
  fake_service service;
  const running_server server(service, {}, {.port = 0, .api_keys = {"sesame"}});
  loopback_client client(server.port());
  client.send(GENERATE("POST /tokenize", "GET /health"));
  client.send(" HTTP/1.1\r\nContent-Length: 1000000\r\n\r\n");
  CHECK(client.read_reply().status == 401);
}

TEST_CASE("stopping ends every request, and a sink may outlive the server") {
  fake_service service;
  std::optional<running_server> server(std::in_place, service);
  loopback_client idle(server->port());
  loopback_client waiting(server->port());
  loopback_client streaming(server->port());
  loopback_client stalled(server->port());
  waiting.send(completion(whole));
  service.stream(0).accept();
  streaming.send(completion(streamed));
  service.stream(1).accept();
  stalled.send(completion(streamed));
  flood(service.stream(2));
  stalled.read_through("xxxx");
  CHECK(answers_health(idle));
  CHECK(answers_health(idle));

  server.reset();
  CHECK(idle.read_to_close().empty());
  CHECK(waiting.read_reply().status == 503);
  CHECK_THAT(streaming.read_reply().body, mentions("\"unavailable\"}}\n\ndata: [DONE]\n\n"));
  for (std::size_t index = 0; index < 3; ++index) {
    CHECK(service.stream(index).dropped);
    service.stream(index).say("late");
  }
}

TEST_CASE_METHOD(server_fixture, "without file descriptors, new clients wait and old ones go on") {
  loopback_client newcomer;
  REQUIRE(answers_health(client));
  rlimit original{};
  REQUIRE(getrlimit(RLIMIT_NOFILE, &original) == 0);
  const rlimit none{0, original.rlim_max};
  REQUIRE(setrlimit(RLIMIT_NOFILE, &none) == 0);
  CHECK_NOTHROW(newcomer.connect(server.port()));
  // By the second answer, the server has tried to accept.
  CHECK(answers_health(client));
  CHECK(answers_health(client));
  REQUIRE(setrlimit(RLIMIT_NOFILE, &original) == 0);
  CHECK(answers_health(newcomer));
}

TEST_CASE("an import may pass the limit of other bodies, up to a limit of its own") {
  fake_service service;
  service.contexts().kept["notes"] = {{{letter_a, letter_b}}};
  const running_server server(service, {.body_bytes = 1000});
  loopback_client client(server.port());
  client.send("GET /v1/contexts/notes/content HTTP/1.1\r\n\r\n");
  const std::string bytes = client.read_reply().body;
  const auto import = [&](const std::string& rest) {
    client.send("POST /v1/contexts?id=copy HTTP/1.1\r\nContent-Type: application/octet-stream\r\n" +
                rest);
    return client.read_reply().body;
  };
  CHECK_THAT(import(fmt::format("Content-Length: {}\r\n\r\n{}", bytes.size(), bytes)),
             mentions(R"("id":"copy")"));
  CHECK_THAT(import(fmt::format("Transfer-Encoding: chunked\r\n\r\n{:x}\r\n{}\r\n0\r\n\r\n",
                                bytes.size(), bytes)),
             mentions(R"("id":"copy")"));
  CHECK_THAT(import("Content-Length: 18446744073709551615\r\n\r\n"), mentions("body_too_large"));
}

TEST_CASE("a server that stops in the middle of an export holds no context afterwards") {
  fake_service service;
  service.contexts().kept["notes"] = {{std::vector<token_id>(64, letter_a)}};
  loopback_client client;
  {
    const running_server server(service);
    client.connect(server.port());
    client.send("GET /v1/contexts/notes/content HTTP/1.1\r\n\r\n");
    client.read_through("\r\n\r\n");
    CHECK(service.contexts().holds == 1);
  }
  CHECK(service.contexts().holds == 0);
}

}  // namespace
}  // namespace troupe::test
