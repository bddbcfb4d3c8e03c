#include "http/contexts/export_exchange.hpp"

#include <fmt/core.h>

#include "base/log.hpp"
#include "engine/exports/writer.hpp"

namespace troupe {
namespace {

/// Large enough that handing it from thread to thread costs nothing beside making it.
constexpr std::size_t piece_bytes = std::size_t{1} << 20;

/// Makes the reply's parts off the I/O thread, in one job at a time.
class part_maker {
public:
  part_maker(const context_call& call, std::shared_ptr<void> place)
      : place_(std::move(place)), call_(call) {}

  reply_part next() {
    reply_part part;
    if (!writer_) {
      part.head = open();
    }
    part.body = writer_->next_piece(piece_bytes);
    part.last = writer_->done() || call_.request.method == "HEAD";
    if (part.last) {
      // A client that has its export may count on the room that deleting the context gives.
      held_.reset();
      place_.reset();
    }
    return part;
  }

private:
  reply_head open() {
    owned_contexts contexts = contexts_of(call_);
    held_ = contexts.hold(call_.id);
    writer_.emplace(contexts.model(), held_->content(), held_->kv_tokens(),
                    std::bind_front(&held_context::read_block, held_.get()));
    return {.headers = {{"Content-Type", std::string(export_content_type)}},
            .body_bytes = writer_->size_bytes()};
  }

  std::shared_ptr<void> place_;
  context_call call_;
  std::unique_ptr<held_context> held_;
  std::optional<export_writer> writer_;
};

class export_exchange final : public exchange {
public:
  export_exchange(std::shared_ptr<part_maker> maker, const exchange_context& context)
      : maker_(std::move(maker)),
        run_(context.run_slow_job),
        parts_(std::make_shared<inbox<reply_part>>(context.wake)) {
    order_part();
  }

  ~export_exchange() override { parts_->close(); }

  reply_part poll() override {
    std::vector<reply_part> batch;
    parts_->take(batch);
    if (batch.empty()) {
      return {};
    }
    // Only a failure can come beside the part that was ordered, and that is the last.
    reply_part& part = batch.front().last ? batch.front() : batch.back();
    if (has_begun_ && part.head) {
      log_warning(fmt::format("an export was cut short: {}", part.body));
      throw error(error_kind::internal, "the export was cut short");
    }
    has_begun_ = true;
    if (!part.last) {
      order_part();
    }
    return std::move(part);
  }

  void abort(const error_info& reason) override { parts_->push(error_reply(reason)); }

private:
  void order_part() {
    work_in_background(run_, parts_, [maker = maker_] { return maker->next(); });
  }

  std::shared_ptr<part_maker> maker_;
  job_runner run_;
  std::shared_ptr<inbox<reply_part>> parts_;
  bool has_begun_ = false;
};

}  // namespace

std::unique_ptr<exchange> reply_with_export(const context_call& call, std::shared_ptr<void> place,
                                            const exchange_context& context) {
  return std::make_unique<export_exchange>(std::make_shared<part_maker>(call, std::move(place)),
                                           context);
}

}  // namespace troupe
