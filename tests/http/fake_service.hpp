#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>

#include "actors/generation_service.hpp"
#include "tests/http/fake_contexts.hpp"

namespace troupe::test {

/// The tokens of the fake model. The last three are the four bytes of 🦩.
enum fake_token : token_id { end_token, letter_a, letter_b, space, bird_1, bird_2, bird_3 };

/// A stream that the test itself plays, from any thread.
struct fake_stream {
  generation_request request;
  stream_sink sink;
  std::atomic<int> acknowledged = 0;
  std::atomic<bool> dropped = false;

  /// Every prompt gets the tokens "ab".
  void accept() const;
  void say(std::string text, int choice = 0) const;
  /// The last delta: it ends for `length`, with 2 prompt tokens and 3 generated ones.
  void finish(std::string text, int choice = 0) const;
};

stream_summary fake_summary();

/// Serves "org/model", with 8 embedding rows, and generates nothing by itself.
class fake_service final : public generation_service {
public:
  const served_model& model() const override;
  std::unique_ptr<stream_handle> open(generation_request request, stream_sink sink) override;
  fake_contexts& contexts() override { return contexts_; }
  void load_adapter(const adapter_request& /*request*/) override {}
  void unload_adapter(const std::string& /*name*/) override {}
  std::unique_ptr<block_feed> open_feed(const prefill_request& /*request*/) override {
    throw error(error_kind::conflict, "the fake model has no blocks");
  }
  std::string fault() const override { return current_fault; }
  std::string metrics() const override { return "vllm:num_requests_running 0\n"; }

  /// Waits until that many streams have been opened before it, and then it.
  fake_stream& stream(std::size_t index);
  std::size_t opened() const;

  std::string current_fault;  ///< Not to be set while a server runs.

private:
  fake_contexts contexts_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<fake_stream> streams_;
};

}  // namespace troupe::test
