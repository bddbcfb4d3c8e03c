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
                      std::function<reply_part()> work)
      : replies_(std::make_shared<inbox<reply_part>>(context.wake)) {
    work_in_background(run, replies_, std::move(work));
  }

  ~background_exchange() override { replies_->close(); }

  reply_part poll() override {
    std::vector<reply_part> batch;
    replies_->take(batch);
    return batch.empty() ? reply_part{} : std::move(batch.front());
  }

  void abort(const error_info& reason) override { replies_->push(error_reply(reason)); }

private:
  std::shared_ptr<inbox<reply_part>> replies_;
};

}  // namespace

std::unique_ptr<exchange> reply_at_once(reply_part reply) {
  return std::make_unique<ready_exchange>(std::move(reply));
}

std::unique_ptr<exchange> reply_from_job(const exchange_context& context, const job_runner& run,
                                         std::function<reply_part()> work) {
  return std::make_unique<background_exchange>(context, run, std::move(work));
}

}  // namespace troupe
