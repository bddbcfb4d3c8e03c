#pragma once

#include <string>

#include "http/message.hpp"

namespace troupe {

/// Turns the parts of one reply into the bytes of HTTP/1.1, one string per part.
class reply_framer {
public:
  reply_framer(const http_request& request, header_list common_headers);

  std::string frame(const reply_part& part);

  /// Has the reply say that it is the last. It is too late for that once the head has been framed.
  void end_connection() { keep_alive_ = false; }

  /// Whether another request may follow. It is final once the head has been framed.
  bool keeps_alive() const { return keep_alive_; }

private:
  std::string frame_head(const reply_part& part);

  header_list common_headers_;
  bool is_http_1_0_;
  bool omits_body_;
  bool keep_alive_;
  bool chunked_ = false;
};

}  // namespace troupe
