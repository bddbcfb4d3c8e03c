#include "http/generation_exchange.hpp"

#include "base/owned_id.hpp"
#include "engine/sequence.hpp"
#include "http/contexts/owned_contexts.hpp"
#include "http/random_id.hpp"

namespace troupe {
namespace {

/// An eighth of a stream's window: few messages, and a reader that keeps up is never paused.
constexpr int acknowledgement_batch = 32;
// One batch may rest unread, and one unacknowledged, while the sequence still gets new credit.
static_assert(2 * acknowledgement_batch <= credit_window_tokens / 2);

/// The I/O thread copies each part of a reply, and so much takes it about a millisecond.
constexpr std::size_t slice_bytes = std::size_t{2} << 20;

reply_head event_stream_head() {
  return {.headers = {{"Content-Type", "text/event-stream; charset=utf-8"},
                      {"Cache-Control", "no-cache"},
                      // Otherwise nginx holds events back until its buffer is full.
                      {"X-Accel-Buffering", "no"}}};
}

void note(const stream_accepted& accepted, request_record& record) {
  std::size_t tokens = 0;
  for (const std::vector<token_id>& of_choice : accepted.prompt_token_ids) {
    tokens += of_choice.size();
  }
  record.tokens = request_record::token_counts{
      .prompt = static_cast<int>(tokens / accepted.choices_per_prompt)};
}

/// It counts along, because a stream that is cut off has no summary.
void note(const choice_delta& delta, request_record& record) {
  if (delta.summary) {
    const token_usage& usage = delta.summary->usage;
    const stream_timings& timings = delta.summary->timings;
    record.tokens = request_record::token_counts{usage.prompt_tokens, usage.completion_tokens,
                                                 usage.cached_tokens};
    record.waited = request_record::waits{timings.queue, timings.first_token};
  } else if (record.tokens && delta.has_token()) {
    ++record.tokens->completion;
  }
}

}  // namespace

generation_exchange::generation_exchange(http_request request, const wire_format& format,
                                         const model_set& models, open_requests& registry,
                                         exchange_context context)
    : registry_(registry),
      context_(std::move(context)),
      arrival_(request.arrival),
      key_tenant_(std::move(request.key_tenant)),
      reply_id_(random_id(format.id_prefix)),
      inbox_(std::make_shared<inbox<mail>>(context_.wake)) {
  work_in_background(
      context_.run_in_background, inbox_,
      [read = format.read, body = std::move(request.body), share = std::move(request.body_share),
       &models, owner = request.owner, id = reply_id_] {
        const hosted_model& chosen = models.requested_in(body);
        auto call = std::make_unique<routed_call>(
            routed_call{read(body, chosen.service->model(), id), chosen.service});
        owned_contexts(chosen, owner).claim(call->request);
        return call;
      });

  listings_.push_back(registry_.emplace(owned_id(reply_id_, request.owner), this));
  if (const auto caller_id = find_header(request.headers, "X-Request-Id"); !caller_id.empty()) {
    listings_.push_back(registry_.emplace(owned_id(caller_id, request.owner), this));
    caller_has_id_ = is_safe_to_echo(caller_id);
  }
  if (context_.record->id.empty()) {
    context_.record->id = reply_id_;
  }
}

generation_exchange::~generation_exchange() {
  inbox_->close();
  leave_stream();
}

reply_part generation_exchange::poll() {
  if (sliced_bytes_ > 0) {
    return next_slice();
  }
  acknowledge_passed_deltas();
  inbox_->take(batch_);
  try {
    for (mail& next : batch_) {
      if (ready_.last || sliced_bytes_ > 0) {
        break;
      }
      std::visit([this](auto& content) { receive(std::move(content)); }, next);
    }
  } catch (const std::exception& caught) {
    receive(describe(caught));
  }
  if (collector_) {
    acknowledge_passed_deltas();
  }
  write_backlog();
  if (ready_.head && !caller_has_id_) {
    ready_.head->headers.push_back({"X-Request-Id", reply_id_});
  }
  return std::exchange(ready_, {});
}

void generation_exchange::abort(const error_info& reason) {
  inbox_->push(stream_event(reason));
}

void generation_exchange::cancel() {
  if (stream_) {
    stream_->cancel();
  } else {
    abort({error_kind::cancelled, "the request was cancelled"});
  }
}

void generation_exchange::receive(std::unique_ptr<routed_call> call) {
  if (auto* events = std::get_if<std::shared_ptr<event_writer>>(&call->output)) {
    events_ = std::move(*events);
  } else {
    collector_ = std::get<std::shared_ptr<reply_collector>>(std::move(call->output));
  }
  const adapter_lease& adapter = call->request.adapter;
  context_.record->model = adapter ? adapter->name : call->service->model().names.front();
  is_bulky_ = call->request.scores.is_bulky();
  call->request.arrival = arrival_;
  if (!key_tenant_.empty()) {
    call->request.tenant = key_tenant_;
  }
  // Nothing of a whole reply goes out before its end, so its deltas need not wake this thread.
  const std::size_t batch = collector_ && !is_bulky_ ? acknowledgement_batch : 1;
  stream_ =
      call->service->open(std::move(call->request), [box = inbox_, batch](stream_event&& event) {
        const auto* delta = std::get_if<choice_delta>(&event);
        const bool can_wait = delta != nullptr && !delta->summary;
        box->push(std::move(event), can_wait ? batch : 1);
      });
}

void generation_exchange::receive(stream_event&& event) {
  std::visit([this](auto& content) { receive(std::move(content)); }, event);
}

void generation_exchange::receive(stream_accepted accepted) {
  note(accepted, *context_.record);
  if (collector_) {
    collector_->begin(std::move(accepted));
    return;
  }
  events_->begin(std::move(accepted));
  ready_.head = event_stream_head();
  streaming_ = true;
  if (is_bulky_) {
    backlog_ = std::make_shared<event_backlog>(std::move(events_));
  }
}

void generation_exchange::receive(choice_delta&& delta) {
  note(delta, *context_.record);
  unacknowledged_ += backlog_ ? 0 : 1;
  const bool is_last = delta.summary.has_value();
  if (backlog_) {
    backlog_->add(std::move(delta));
  } else if (events_) {
    events_->write(delta, ready_.body);
    ready_.last = is_last;
  } else {
    collector_->add(std::move(delta));
    if (is_last) {
      work_in_background(context_.run_in_background, inbox_,
                         [whole = std::move(collector_)] { return json_reply(whole->to_json()); });
    }
  }
  if (is_last) {
    leave_stream();
  }
}

void generation_exchange::receive(const error_info& failure) {
  context_.record->error = error_name(failure);
  if (!streaming_) {
    receive(error_reply(failure));
    return;
  }
  if (backlog_) {
    backlog_->fail(failure);
  } else {
    events_->write_failure(failure, ready_.body);
    ready_.last = true;
  }
  leave_stream();
}

void generation_exchange::receive(reply_part reply) {
  whole_body_ = std::move(reply.body);
  ready_ = next_slice();
  ready_.head = std::move(reply.head);
  if (ready_.head && !ready_.last) {
    ready_.head->body_bytes = whole_body_.size();
  }
  leave_stream();
}

void generation_exchange::receive(written_events written) {
  is_writing_ = false;
  unacknowledged_ += written.deltas;
  ready_.body = std::move(written.text);
  ready_.last = written.is_last;
}

/// No more is written until the next poll, so the text waits for the reader as the deltas do.
void generation_exchange::write_backlog() {
  if (backlog_ && !is_writing_ && !ready_.last && !backlog_->empty()) {
    is_writing_ = true;
    work_in_background(context_.run_in_background, inbox_,
                       [backlog = backlog_] { return backlog->write(); });
  }
}

reply_part generation_exchange::next_slice() {
  reply_part slice{.body = whole_body_.substr(sliced_bytes_, slice_bytes)};
  sliced_bytes_ += slice.body.size();
  slice.last = sliced_bytes_ == whole_body_.size();
  return slice;
}

void generation_exchange::acknowledge_passed_deltas() {
  // Large rows have a smaller window, down to a single one.
  if (stream_ && unacknowledged_ >= (is_bulky_ ? 1 : acknowledgement_batch)) {
    stream_->acknowledge(std::exchange(unacknowledged_, 0));
  }
}

void generation_exchange::leave_stream() {
  stream_.reset();
  for (const auto listing : listings_) {
    registry_.erase(listing);
  }
  listings_.clear();
}

}  // namespace troupe
