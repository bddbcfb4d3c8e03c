#include "http/exchange.hpp"

namespace troupe {
namespace {

class ready_exchange final : public exchange {
public:
  explicit ready_exchange(reply_part reply) : reply_(std::move(reply)) {}

  reply_part poll() override { return std::move(reply_); }
  void abort(const error_info& /*reason*/) override {}

private:
  reply_part reply_;
};

class background_exchange final : public exchange {
public:
  background_exchange(const exchange_context& context, const job_runner& run,
                      std::function<reply_part()> work, std::stop_source abandoned)
      : replies_(std::make_shared<inbox<reply_part>>(context.wake)),
        abandoned_(std::move(abandoned)) {
    work_in_background(run, replies_, std::move(work));
  }

  ~background_exchange() override {
    replies_->close();
    abandoned_.request_stop();
  }

  reply_part poll() override {
    std::vector<reply_part> batch;
    replies_->take(batch);
    return batch.empty() ? reply_part{} : std::move(batch.front());
  }

  void abort(const error_info& reason) override { replies_->push(error_reply(reason)); }

private:
  std::shared_ptr<inbox<reply_part>> replies_;
  std::stop_source abandoned_;
};

}  // namespace

std::unique_ptr<exchange> reply_at_once(reply_part reply) {
  return std::make_unique<ready_exchange>(std::move(reply));
}

std::unique_ptr<exchange> reply_from_job(const exchange_context& context, const job_runner& run,
                                         std::function<reply_part()> work) {
  return std::make_unique<background_exchange>(context, run, std::move(work),
                                               std::stop_source(std::nostopstate));
}

std::unique_ptr<exchange> reply_from_stoppable_job(
    const exchange_context& context, std::function<reply_part(const std::stop_token&)> work) {
  const std::stop_source abandoned;
  return std::make_unique<background_exchange>(
      context, context.run_slow_job, std::bind_front(std::move(work), abandoned.get_token()),
      abandoned);
}

}  // namespace troupe
