#include "http/prefill_exchange.hpp"

#include <algorithm>
#include <variant>

#include "actors/generation_service.hpp"
#include "engine/pooled_sequences.hpp"
#include "http/field.hpp"
#include "http/openai/requests.hpp"

namespace troupe {
namespace {

constexpr std::size_t piece_bytes = std::size_t{1} << 20;
constexpr std::size_t max_fingerprint_bytes = 1024;

/// Between two looks into the cache that find nothing. It is short beside a step of a long prompt.
constexpr duration pause_while_computing = std::chrono::milliseconds(25);
/// The token can overtake the seal of the last blocks, but only by a message or two.
constexpr duration pause_after_token = std::chrono::milliseconds(1);

struct opened_prefill {
  generation_request generation;
  std::shared_ptr<block_feed> feed;
  generation_service* service = nullptr;
};

std::string_view files_of(std::string_view fingerprint) {
  return fingerprint.substr(0, fingerprint.find(';'));
}

/// The model with the caller's files, whatever each server calls it; or else the first that
/// generates, which can tell what differs.
generation_service& service_for(const model_set& models, std::string_view fingerprint) {
  generation_service* first = nullptr;
  for (const hosted_model& each : models.all()) {
    if (const served_model& model = each.service->model(); !model.pooling) {
      if (files_of(model.kv_fingerprint()) == files_of(fingerprint)) {
        return *each.service;
      }
      first = first != nullptr ? first : each.service;
    }
  }
  return *(first != nullptr ? first : models.all().front().service);
}

opened_prefill open_prefill(const http_request& call, const model_set& models,
                            const std::string& secret) {
  const json_document document(call.body);
  const field& root = document.root();
  prefill_request request{.fingerprint = root["fingerprint"].text(max_fingerprint_bytes),
                          .salt = read_cache_salt(root),
                          .tokens = root["tokens"].required().token_ids(),
                          .owner = call.owner,
                          .secret = secret};
  generation_service& service = service_for(models, request.fingerprint);
  check_generates(service.model());
  // Before `first_block`, whose range means nothing to a caller with another block size.
  check_fingerprints(request.fingerprint, service.model().kv_fingerprint());
  const int full_blocks = static_cast<int>(request.tokens.size()) / service.model().kv.block_tokens;
  request.first_block = root["first_block"].integer(0, full_blocks).value_or(0);

  opened_prefill opened{.feed = service.open_feed(request), .service = &service};
  opened.generation.prompts.emplace_back(std::move(request.tokens));
  opened.generation.temperature = 0;
  opened.generation.max_tokens = 1;
  opened.generation.cache_salt = std::move(request.salt);
  opened.generation.owner = call.owner;
  // Two servers may name each other.
  opened.generation.split = split_choice::never;
  return opened;
}

class prefill_exchange final : public exchange {
public:
  prefill_exchange(http_request request, const model_set& models, std::string secret,
                   std::shared_ptr<void> place, const exchange_context& context)
      : place_(std::move(place)),
        run_(context.run_slow_job),
        inbox_(std::make_shared<inbox<mail>>(context.wake)) {
    work_in_background(
        run_, inbox_, [call = std::move(request), &models, secret = std::move(secret)]() -> mail {
          if (!is_signed_request(secret, find_header(call.headers, prefill_signature_header),
                                 call.body)) {
            return refusal_reply(403, "invalid_kv_secret",
                                 "this route is only for servers that have this one's --kv-secret");
          }
          return open_prefill(call, models, secret);
        });
  }

  ~prefill_exchange() override { inbox_->close(); }

  reply_part poll() override {
    now_ = steady_clock::now();
    std::vector<mail> batch;
    inbox_->take(batch);
    for (mail& next : batch) {
      if (!ready_.last) {
        std::visit([this](auto& content) { receive(std::move(content)); }, next);
      }
    }
    if (has_begun_ && !ready_.last) {
      look_if_due();
      keep_alive();
    }
    return std::exchange(ready_, {});
  }

  time_point next_poll() const override {
    return has_begun_ ? std::min(next_look_, next_sign_of_life_) : never;
  }

  void abort(const error_info& reason) override { inbox_->push(stream_event(reason)); }

private:
  /// A `reply_part` is the failure of a background job.
  using mail = std::variant<opened_prefill, stream_event, feed_piece, reply_part>;

  static constexpr time_point never = time_point::max();

  void receive(opened_prefill opened) {
    feed_ = std::move(opened.feed);
    opened.generation.arrival = arrival_;
    stream_ =
        opened.service->open(std::move(opened.generation),
                             [box = inbox_](stream_event event) { box->push(std::move(event)); });
  }

  void receive(const stream_event& event) {
    if (const auto* failure = std::get_if<error_info>(&event)) {
      receive(error_reply(*failure));
    } else if (std::holds_alternative<stream_accepted>(event)) {
      ready_.head = {.headers = {{"Content-Type", std::string(prefill_content_type)},
                                 {"X-Accel-Buffering", "no"}}};
      has_begun_ = true;
      next_look_ = now_;
    } else {
      is_computed_ = true;
      next_look_ = next_look_ == never ? never : now_;
    }
  }

  /// The end waits for the token, so that the caller finds its prompt counted and its place free.
  void receive(const feed_piece& piece) {
    if (!piece.frames.empty()) {
      ready_.body += piece.frames;
      next_look_ = now_;
    } else if (was_computed_at_look_ && !piece.is_next_promised) {
      end({});
    } else {
      next_look_ = now_ + (is_computed_ ? pause_after_token : pause_while_computing);
    }
  }

  void receive(reply_part failure) {
    if (has_begun_) {
      end(failure.body);
    } else {
      ready_ = std::move(failure);
    }
  }

  void end(std::string_view failure) {
    ready_.body += end_frame;
    ready_.body += failure;
    ready_.last = true;
    stream_.reset();
  }

  void look_if_due() {
    if (now_ >= next_look_) {
      next_look_ = never;
      was_computed_at_look_ = is_computed_;
      work_in_background(run_, inbox_, [feed = feed_] { return feed->next(piece_bytes); });
    }
  }

  void keep_alive() {
    if (ready_.body.empty() && now_ >= next_sign_of_life_) {
      ready_.body = keep_alive_frame;
    }
    if (!ready_.body.empty()) {
      next_sign_of_life_ = now_ + keep_alive_interval;
    }
  }

  std::shared_ptr<void> place_;
  job_runner run_;
  std::shared_ptr<inbox<mail>> inbox_;
  std::shared_ptr<block_feed> feed_;
  std::unique_ptr<stream_handle> stream_;

  time_point arrival_ = steady_clock::now();
  time_point now_;                ///< Of the poll that is under way.
  time_point next_look_ = never;  ///< Also `never` during a look.
  time_point next_sign_of_life_;
  bool has_begun_ = false;  ///< Whether it is too late for an error's status.
  bool is_computed_ = false;
  bool was_computed_at_look_ = false;
  reply_part ready_;
};

}  // namespace

std::unique_ptr<exchange> reply_with_blocks(http_request request, const model_set& models,
                                            std::string secret, std::shared_ptr<void> place,
                                            const exchange_context& context) {
  return std::make_unique<prefill_exchange>(std::move(request), models, std::move(secret),
                                            std::move(place), context);
}

}  // namespace troupe
