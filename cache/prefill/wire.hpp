#pragma once

// Version 1 of what two servers say to split a prefill. docs/split-prefill.md describes it.

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.hpp"
#include "cache/cache_scope.hpp"
#include "cache/tiers/block_record.hpp"

namespace troupe {

constexpr std::string_view prefill_path = "/prefill/v1";
constexpr std::string_view prefill_content_type = "application/vnd.troupe.blocks";
/// Holds the signature of the request's body, from a caller with a secret.
constexpr std::string_view prefill_signature_header = "Troupe-Signature";

struct prefill_request {
  std::string fingerprint;  ///< Of the caller's model.
  std::string salt;
  std::vector<token_id> tokens;
  int first_block = 0;  ///< The caller has those before it.

  // The server that is asked adds these. They are never sent.
  std::string owner;   ///< Of the caller's API key.
  std::string secret;  ///< With which to sign the blocks, unless it is empty.
};

/// The other server sees one key for all of our clients, so the salt has to keep them apart.
std::string salt_on_wire(const cache_scope& scope);

std::string to_json(const prefill_request& request);

/// Whether `signature` is that of the request's `body`. Without a secret, any is.
bool is_signed_request(std::string_view secret, std::string_view signature, std::string_view body);

/// Throws `error`, with the parts that differ, unless the two are equal.
void check_fingerprints(std::string_view callers, std::string_view own);

// A reply's body is a row of frames, each of which begins with one of these.
constexpr char block_frame = 'B';       ///< A record follows.
constexpr char signed_frame = 'S';      ///< A record and its signature follow.
constexpr char keep_alive_frame = '.';  ///< Nothing follows.
constexpr char end_frame = 'E';         ///< The rest of the body is the failure, if there was one.

/// A server that has no block to send shows this often that it is still there.
constexpr duration keep_alive_interval = std::chrono::milliseconds(500);

/// Takes a reply's body in pieces of any size. Its calls throw `error` for all but a sound one.
class frame_reader {
public:
  static constexpr std::size_t max_failure_bytes = 4096;

  /// `take` gets the records of `names`, in order, and what it throws escapes from `feed`. With a
  /// `secret`, all must be signed.
  frame_reader(std::vector<block_name> names, std::size_t payload_bytes,
               std::function<void(const block_record&)> take, std::string secret = {})
      : names_(std::move(names)),
        record_bytes_(block_record::header_bytes + payload_bytes),
        take_(std::move(take)),
        secret_(std::move(secret)) {}

  void feed(std::string_view piece);

  /// The body is over. It need not have had every block.
  void finish() const;

private:
  void begin_frame(char kind);
  void end_record();

  std::vector<block_name> names_;
  std::size_t record_bytes_;
  std::function<void(const block_record&)> take_;
  std::string secret_;
  std::size_t taken_ = 0;
  char open_frame_ = keep_alive_frame;
  std::string content_;  ///< Of the open frame.
};

}  // namespace troupe
