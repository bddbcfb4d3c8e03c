#pragma once

#include <openssl/types.h>

#include <memory>
#include <span>
#include <string_view>

#include "http/server_options.hpp"

namespace troupe {

/// The certificate, the key and the rules that all connections share.
class tls_context {
public:
  /// Throws `error` with the flag whose file will not do.
  explicit tls_context(const tls_options& options);

  SSL_CTX* get() const { return context_.get(); }

private:
  std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> context_;
};

/// What became of one attempt. After a wait for the socket, the same call has to be made again.
struct tls_step {
  enum class outcome { done, needs_input, needs_room, failed };

  outcome result = outcome::failed;
  std::size_t size_bytes = 0;
};

/// The server's side of TLS, on a socket that does not block. Asio's own stream would cost each
/// connection about 70 KB of buffers; these exist only while bytes pass.
class tls_session {
public:
  tls_session(const tls_context& context, int descriptor);

  tls_step shake_hands();
  tls_step read(std::span<char> into);
  tls_step write(std::string_view bytes);

  /// Tells the client that nothing was cut off, if the socket has room for that.
  void announce_end();

  /// Whether the handshake has failed because the client speaks HTTP without TLS.
  bool has_met_plain_http() const;

private:
  tls_step outcome_of(int result, std::size_t size_bytes);

  std::unique_ptr<SSL, void (*)(SSL*)> session_;
  bool has_failed_ = false;
  unsigned long failure_ = 0;
};

}  // namespace troupe
