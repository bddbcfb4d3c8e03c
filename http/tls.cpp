#include "http/tls.hpp"

#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include <new>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/log.hpp"

namespace troupe {
namespace {

/// Calls `load` with the file's name. It returns 1 if the file has what `wanted` describes.
template <class Load>
void load_file(const char* flag, const std::filesystem::path& path, const char* wanted, Load load) {
  try {
    const input_file readable(path);
  } catch (const error& failure) {
    throw error(fmt::format("{}: {}", flag, failure.what()));
  }
  ERR_clear_error();
  if (load(path.c_str()) != 1) {
    const char* reason = ERR_reason_error_string(ERR_get_error());
    throw error(fmt::format("{}: {} must hold {} (OpenSSL says: {})", flag, path.string(), wanted,
                            reason != nullptr ? reason : "failed"));
  }
}

void load_identity(SSL_CTX* context, const tls_options& options) {
  // The default would ask at the terminal, which a service does not have.
  SSL_CTX_set_default_passwd_cb(
      context, [](char* /*into*/, int /*size*/, int /*writes*/, void* /*data*/) { return -1; });
  const bool has_own_file = !options.key_file.empty();
  // The key goes first: a certificate that does not fit then drops it, which is told apart below.
  load_file(has_own_file ? "--ssl-keyfile" : "--ssl-certfile without --ssl-keyfile",
            has_own_file ? options.key_file : options.certificate_file,
            "a private key in PEM, without a password", [&](const char* name) {
              return SSL_CTX_use_PrivateKey_file(context, name, SSL_FILETYPE_PEM);
            });
  load_file("--ssl-certfile", options.certificate_file, "a certificate in PEM",
            [&](const char* name) { return SSL_CTX_use_certificate_chain_file(context, name); });
  if (SSL_CTX_check_private_key(context) != 1) {
    throw error(fmt::format("--ssl-keyfile: the key does not belong to the first certificate in {}",
                            options.certificate_file.string()));
  }
}

void set_up_client_checks(SSL_CTX* context, const tls_options& options) {
  if (!options.authorities_file.empty()) {
    load_file("--ssl-ca-certs", options.authorities_file, "certificates in PEM",
              [&](const char* name) { return SSL_CTX_load_verify_file(context, name); });
  }
  if (options.clients == client_certificates::ignored) {
    if (!options.authorities_file.empty()) {
      log_warning("--ssl-ca-certs checks no client without --ssl-cert-reqs 1 or 2");
    }
    return;
  }
  const bool is_required = options.clients == client_certificates::required;
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | (is_required ? SSL_VERIFY_FAIL_IF_NO_PEER_CERT : 0),
                     nullptr);
  // Browsers choose a certificate by these names.
  SSL_CTX_set_client_CA_list(context, SSL_load_client_CA_file(options.authorities_file.c_str()));
  // Without a name for its sessions, a server that checks clients fails those that resume one.
  constexpr std::string_view name = "troupe";
  SSL_CTX_set_session_id_context(context, reinterpret_cast<const unsigned char*>(name.data()),
                                 name.size());
}

}  // namespace

tls_context::tls_context(const tls_options& options)
    : context_(SSL_CTX_new(TLS_server_method()), SSL_CTX_free) {
  if (context_ == nullptr) {
    throw error("OpenSSL cannot set up TLS; check its configuration, openssl.cnf");
  }
  // The system's configuration may ask for more.
  if (SSL_CTX_get_min_proto_version(get()) < TLS1_2_VERSION) {
    SSL_CTX_set_min_proto_version(get(), TLS1_2_VERSION);
  }
  SSL_CTX_set_options(get(), SSL_OP_NO_RENEGOTIATION | SSL_OP_CIPHER_SERVER_PREFERENCE);
  SSL_CTX_set_mode(get(), SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_RELEASE_BUFFERS);
  // Clients resume with tickets, which they keep themselves.
  SSL_CTX_set_session_cache_mode(get(), SSL_SESS_CACHE_OFF);
  load_identity(get(), options);
  set_up_client_checks(get(), options);
  ERR_clear_error();
}

tls_session::tls_session(const tls_context& context, int descriptor)
    : session_(SSL_new(context.get()), SSL_free) {
  if (session_ == nullptr || SSL_set_fd(session_.get(), descriptor) != 1) {
    throw std::bad_alloc();
  }
}

tls_step tls_session::shake_hands() {
  ERR_clear_error();
  return outcome_of(SSL_accept(session_.get()), 0);
}

tls_step tls_session::read(std::span<char> into) {
  ERR_clear_error();
  std::size_t size_bytes = 0;
  const int result = SSL_read_ex(session_.get(), into.data(), into.size(), &size_bytes);
  return outcome_of(result, size_bytes);
}

tls_step tls_session::write(std::string_view bytes) {
  ERR_clear_error();
  std::size_t size_bytes = 0;
  const int result = SSL_write_ex(session_.get(), bytes.data(), bytes.size(), &size_bytes);
  return outcome_of(result, size_bytes);
}

void tls_session::announce_end() {
  if (!has_failed_ && SSL_is_init_finished(session_.get()) == 1) {
    SSL_shutdown(session_.get());
  }
}

bool tls_session::has_met_plain_http() const {
  return ERR_GET_LIB(failure_) == ERR_LIB_SSL && ERR_GET_REASON(failure_) == SSL_R_HTTP_REQUEST;
}

tls_step tls_session::outcome_of(int result, std::size_t size_bytes) {
  switch (SSL_get_error(session_.get(), result)) {
    case SSL_ERROR_NONE:
      return {tls_step::outcome::done, size_bytes};
    case SSL_ERROR_WANT_READ:
      return {tls_step::outcome::needs_input};
    case SSL_ERROR_WANT_WRITE:
      return {tls_step::outcome::needs_room};
    default:
      has_failed_ = true;
      failure_ = ERR_get_error();
      return {tls_step::outcome::failed};
  }
}

}  // namespace troupe
