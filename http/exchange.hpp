#pragma once

#include <functional>
#include <memory>
#include <stop_token>

#include "base/error.hpp"
#include "http/error_reply.hpp"
#include "http/inbox.hpp"
#include "http/message.hpp"
#include "http/request_record.hpp"

namespace troupe {

/// One request on its way to a reply, as its connection sees it. It lives on the I/O thread and
/// never blocks. Destroying it abandons the request.
class exchange {
public:
  virtual ~exchange() = default;

  /// All that is ready to send, which may be nothing. The call also tells that the part before has
  /// been written. None follows the last part. Throwing closes the connection, which is how a
  /// reply that has no way to tell of a failure shows that it is incomplete.
  virtual reply_part poll() = 0;

  /// When to poll again after an empty part, even if nothing wakes the connection.
  virtual time_point next_poll() const { return time_point::max(); }

  /// Makes the next part the last, with this error unless the reply is complete.
  virtual void abort(const error_info& reason) = 0;
};

/// Runs a job off the I/O thread.
using job_runner = std::function<void(std::function<void()>)>;

/// What a connection lends to its exchange.
struct exchange_context {
  /// Asks for another `poll`. Any thread may call it while the exchange exists.
  std::function<void()> wake;
  /// For parsing the bodies of generations, and writing their whole replies.
  job_runner run_in_background;
  /// For jobs that may take seconds. They have threads of their own, to hold up no generation.
  job_runner run_slow_job;
  /// Adapters load one at a time, and those that wait must not take the threads of other jobs.
  job_runner run_adapter_job;
  /// The exchange adds what only it knows, on the I/O thread.
  std::shared_ptr<request_record> record = std::make_shared<request_record>();
};

std::unique_ptr<exchange> reply_at_once(reply_part reply);
std::unique_ptr<exchange> reply_from_job(const exchange_context& context, const job_runner& run,
                                         std::function<reply_part()> work);

/// A slow job, whose token tells that nobody waits for it any more.
std::unique_ptr<exchange> reply_from_stoppable_job(
    const exchange_context& context, std::function<reply_part(const std::stop_token&)> work);

inline std::unique_ptr<exchange> reply_from_slow_job(const exchange_context& context,
                                                     std::function<reply_part()> work) {
  return reply_from_job(context, context.run_slow_job, std::move(work));
}

/// Has `work` done off the I/O thread, unless its reader has left by then. What it returns, or the
/// reply to what it throws, comes to `results`.
template <class Mail, class Work>
void work_in_background(const job_runner& run, std::shared_ptr<inbox<Mail>> results, Work work) {
  run([results = std::move(results), work = std::move(work)] {
    try {
      if (!results->closed()) {
        results->push(work());
      }
    } catch (const std::exception& caught) {
      results->push(error_reply(describe(caught)));
    }
  });
}

}  // namespace troupe
