#include "cache/prefill/prefill_call.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/assert.hpp"
#include "base/error.hpp"
#include "base/excerpt.hpp"
#include "base/json.hpp"
#include "cache/kv_secret.hpp"

namespace troupe {
namespace {

constexpr long status_ok = 200;
constexpr long status_unauthorized = 401;
constexpr std::size_t max_reason_bytes = 1000;

std::vector<block_name> names_of(const load_order& load) {
  std::vector<block_name> names(load.blocks.size());
  std::ranges::transform(load.blocks, names.begin(), &named_block::name);
  return names;
}

/// The message of an error object, or else the body itself.
std::string message_in(const std::string& body) {
  try {
    return parse_json(body, "the reply").at("error").at("message").get<std::string>();
  } catch (const std::exception&) {
    return body;
  }
}

}  // namespace

prefill_call::prefill_call(CURLM* multi, const prefill_options& server,
                           const std::string& fingerprint, prefill_order order,
                           block_access& device)
    : multi_(multi),
      server_(server),
      load_(std::move(order.load)),
      device_(device),
      body_(to_json({fingerprint, order.salt, std::move(order.tokens), order.first_block})),
      frames_(names_of(load_), device.block_bytes(), std::bind_front(&prefill_call::write, this),
              server.secret) {
  const auto add_header = [&](const std::string& line) {
    headers_.reset(curl_slist_append(headers_.release(), line.c_str()));
  };
  add_header("Content-Type: application/json");
  add_header("Expect:");  // Spares a round trip before a large body.
  if (!server.api_key.empty()) {
    add_header("Authorization: Bearer " + server.api_key);
  }
  if (!server.secret.empty()) {
    add_header(fmt::format("{}: {}", prefill_signature_header,
                           sign_in_hex(server.secret, signed_kind::prefill_request, body_)));
  }
  CURL* const curl = curl_.get();
  TROUPE_ASSERT(curl != nullptr);
  curl_easy_setopt(curl, CURLOPT_URL, (server.url + std::string(prefill_path)).c_str());
  // A proxy that the environment names is there for downloads, and is not to see prompts.
  curl_easy_setopt(curl, CURLOPT_PROXY, "");
  // Closing the connection is what cancels the work.
  curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, static_cast<long>(CURL_HTTP_VERSION_1_1));
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
  curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);  // Ending does not wait for a name server.
#endif
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, static_cast<long>(connect_time.count()));
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 512L * 1024);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers_.get());
  curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body_.c_str());
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, this);
  curl_multi_add_handle(multi_, curl);
}

prefill_call::~prefill_call() {
  curl_multi_remove_handle(multi_, curl_.get());
}

std::optional<call_failure> prefill_call::check_patience(time_point now) const {
  if (now - last_byte_ > longest_silence) {
    return failure(fmt::format("it was silent for {} s", longest_silence.count()));
  }
  if (now - last_block_ > longest_wait_for_block) {
    return failure(fmt::format("it sent no block for {} s", longest_wait_for_block.count()));
  }
  return std::nullopt;
}

std::optional<call_failure> prefill_call::check_end(CURLcode code) const {
  if (const long answer = status(); answer != 0 && answer != status_ok) {
    const std::string cause = answer == status_unauthorized
                                  ? "give one of its keys with --prefill-api-key"
                                  : message_in(refusal_);
    return call_failure{failure(fmt::format("it answered {}: {}", answer, cause)).reason, answer};
  }
  if (code != CURLE_OK) {
    return failure(fault_.empty() ? curl_easy_strerror(code) : fault_);
  }
  try {
    frames_.finish();
    return std::nullopt;
  } catch (const error& caught) {
    return failure(caught.what());
  }
}

/// No exception may pass through libcurl's C frames.
std::size_t prefill_call::on_body(char* data, std::size_t /*one*/, std::size_t count, void* call) {
  auto& self = *static_cast<prefill_call*>(call);
  try {
    self.receive({data, count});
    return count;
  } catch (const std::exception& caught) {
    self.fault_ = caught.what();
    return 0;
  }
}

void prefill_call::receive(std::string_view piece) {
  if (status() == status_ok) {
    frames_.feed(piece);
    last_byte_ = steady_clock::now();
    return;
  }
  refusal_ += piece;
  if (refusal_.size() > frame_reader::max_failure_bytes) {
    throw error("its refusal is overlong");
  }
}

void prefill_call::write(const block_record& record) {
  device_.write_block(load_.blocks[filled_blocks_].block, record.payload());
  ++filled_blocks_;
  last_block_ = steady_clock::now();
}

long prefill_call::status() const {
  long answer = 0;
  curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &answer);
  return answer;
}

/// The reason goes to the log, and whatever answers at the URL may have repeated the key in it.
call_failure prefill_call::failure(std::string reason) const {
  const std::string& key = server_.api_key;
  constexpr std::string_view mask = "[key]";
  for (auto at = reason.find(key); !key.empty() && at != std::string::npos;
       at = reason.find(key, at + mask.size())) {
    reason.replace(at, key.size(), mask);
  }
  return {excerpt(reason, max_reason_bytes)};
}

}  // namespace troupe
