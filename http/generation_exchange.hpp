#pragma once

#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "actors/generation_service.hpp"
#include "http/event_backlog.hpp"
#include "http/exchange.hpp"
#include "http/model_set.hpp"
#include "http/wire_format.hpp"

namespace troupe {

class generation_exchange;

/// The requests that can still be cancelled, under their replies' ids and their callers' ids, each
/// as an `owned_id`.
using open_requests = std::multimap<std::string, generation_exchange*, std::less<>>;

/// Takes a request for text from its body to its last byte, in any wire format, streamed or whole.
class generation_exchange final : public exchange {
public:
  /// Stays listed in `registry` until the stream has ended.
  generation_exchange(http_request request, const wire_format& format, const model_set& models,
                      open_requests& registry, exchange_context context);
  generation_exchange(const generation_exchange&) = delete;
  generation_exchange& operator=(const generation_exchange&) = delete;
  ~generation_exchange() override;

  reply_part poll() override;
  void abort(const error_info& reason) override;
  void cancel();

private:
  struct routed_call : generation_call {
    generation_service* service = nullptr;
  };

  /// A `reply_part` is a whole reply from the background.
  using mail = std::variant<std::unique_ptr<routed_call>, stream_event, reply_part, written_events>;

  void receive(std::unique_ptr<routed_call> call);
  void receive(stream_event&& event);
  void receive(stream_accepted accepted);
  void receive(choice_delta&& delta);
  void receive(const error_info& failure);
  void receive(reply_part reply);
  void receive(written_events written);
  void write_backlog();
  reply_part next_slice();
  void acknowledge_passed_deltas();
  void leave_stream();

  open_requests& registry_;
  exchange_context context_;
  time_point arrival_;
  std::string key_tenant_;  ///< If there is one, it replaces the tenant that the body names.
  std::string reply_id_;
  bool caller_has_id_ = false;
  std::vector<open_requests::iterator> listings_;

  std::shared_ptr<inbox<mail>> inbox_;
  std::vector<mail> batch_;
  std::unique_ptr<stream_handle> stream_;
  int unacknowledged_ = 0;

  std::shared_ptr<event_writer> events_;        ///< Set for a streamed reply,
  std::shared_ptr<reply_collector> collector_;  ///< and this for a whole one.
  bool streaming_ = false;                      ///< Whether it is too late for an error's status.
  reply_part ready_;

  bool is_bulky_ = false;
  std::shared_ptr<event_backlog> backlog_;  ///< Has the writer, once a bulky stream is open.
  bool is_writing_ = false;
  std::string whole_body_;  ///< Of a reply that is not streamed, which goes out in slices.
  std::size_t sliced_bytes_ = 0;
};

}  // namespace troupe
