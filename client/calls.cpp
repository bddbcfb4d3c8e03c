#include "client/calls.hpp"

#include <fmt/core.h>

#include <memory>

#include "base/error.hpp"
#include "client/event_reader.hpp"

namespace troupe {
namespace {

constexpr std::size_t max_model_list_bytes = 16 << 20;

class answer_reader {
public:
  explicit answer_reader(answer_handlers handlers) : handlers_(std::move(handlers)) {}

  bool feed(std::string_view piece) {
    for (const answer_chunk& chunk : chunks_in(piece)) {
      if (chunk.error) {
        failure_ = {"error in the stream", *chunk.error};
        break;
      }
      has_choice_ = has_choice_ || chunk.has_choice;
      is_complete_ = is_complete_ || !chunk.finish_reason.empty();
      handlers_.on_chunk(chunk);
    }
    return !failure_;
  }

  void end(std::optional<client_failure> failure) {
    if (!failure) {
      failure = std::move(failure_);
    }
    if (!failure && !has_choice_) {
      failure = {"malformed stream", "the reply has no event with a choice"};
    } else if (!failure && !is_complete_) {
      failure = {"stream ended early"};
    }
    handlers_.on_end(std::move(failure));
  }

private:
  std::vector<answer_chunk> chunks_in(std::string_view piece) {
    std::vector<answer_chunk> chunks;
    try {
      for (const std::string& data : events_.feed(piece)) {
        if (data == "[DONE]") {
          is_complete_ = true;
        } else if (!data.empty()) {
          chunks.push_back(read_answer_chunk(data));
        }
      }
    } catch (const error& cause) {
      failure_ = {"malformed stream", cause.what()};
    }
    return chunks;
  }

  answer_handlers handlers_;
  event_reader events_;
  bool has_choice_ = false;
  bool is_complete_ = false;
  std::optional<client_failure> failure_;
};

}  // namespace

void start_answer(transfer_pool& pool, const server_url& url, std::string body,
                  answer_handlers handlers) {
  const auto reader = std::make_shared<answer_reader>(std::move(handlers));
  pool.start(url, std::move(body),
             {std::bind_front(&answer_reader::feed, reader),
              std::bind_front(&answer_reader::end, reader)});
}

std::string choose_model(transfer_pool& pool, const server_url& api, const std::string& wanted,
                         const char* url_flag) {
  const server_url url = api.with_path(api.path + "/models");
  std::string list;
  std::optional<client_failure> failure;
  pool.start(url, "",
             {[&](std::string_view piece) { return (list += piece).size() < max_model_list_bytes; },
              [&](std::optional<client_failure> outcome) { failure = std::move(outcome); }});
  while (pool.open_count() > 0) {
    pool.turn();
  }
  if (failure && failure->distrusts_certificate) {
    throw error(fmt::format(
        "the certificate of {} is not trusted ({}); SSL_CERT_FILE names a file of authorities",
        api.text(), failure->describe()));
  }
  if (failure && failure->status == 0) {
    throw error(
        fmt::format("no server answers at {} ({}); start one with 'troupe serve MODEL', or give {}",
                    api.text(), failure->describe(), url_flag));
  }
  if (constexpr long unauthorized = 401; failure && failure->status == unauthorized) {
    throw error(
        fmt::format("{} wants a valid key; give one with --api-key or TROUPE_API_KEY", api.text()));
  }
  if (!wanted.empty()) {
    return wanted;
  }
  if (const auto first = first_model_in(list)) {
    return *first;
  }
  throw error(fmt::format("{} lists no model{}; check {}, or name one with --model", url.text(),
                          failure ? " (" + failure->describe() + ")" : "", url_flag));
}

}  // namespace troupe
