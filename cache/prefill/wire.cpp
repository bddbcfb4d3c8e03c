#include "cache/prefill/wire.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/excerpt.hpp"
#include "base/json.hpp"
#include "cache/kv_secret.hpp"

namespace troupe {
namespace {

/// Takes the first of a fingerprint's parts off it.
std::string_view take_part(std::string_view& parts) {
  constexpr std::string_view separator = "; ";
  const std::string_view first = parts.substr(0, parts.find(separator));
  parts.remove_prefix(std::min(parts.size(), first.size() + separator.size()));
  return first;
}

}  // namespace

std::string to_json(const prefill_request& request) {
  const json body = {{"fingerprint", request.fingerprint},
                     {"cache_salt", request.salt},
                     {"tokens", request.tokens},
                     {"first_block", request.first_block}};
  return body.dump(-1, ' ', false, json::error_handler_t::replace);
}

std::string salt_on_wire(const cache_scope& scope) {
  return scope.owner.empty() ? scope.salt
                             : to_hex(owned_name(root_name("", scope.salt), scope.owner));
}

bool is_signed_request(std::string_view secret, std::string_view signature, std::string_view body) {
  return secret.empty() ||
         is_same_signature(signature, sign_in_hex(secret, signed_kind::prefill_request, body));
}

void check_fingerprints(std::string_view callers, std::string_view own) {
  if (callers == own) {
    return;
  }
  std::string differences;
  while (!own.empty()) {
    const std::string_view here = take_part(own);
    // Whatever the caller has beyond our parts shows with the last.
    const std::string_view there = own.empty() ? callers : take_part(callers);
    if (here != there) {
      differences +=
          fmt::format("it has {} and the caller {}; ", in_quotes(here), in_quotes(there));
    }
  }
  throw error(error_kind::conflict,
              fmt::format("this server would compute other KV than the caller: {}start both with "
                          "the same model, flags and release, on the same kind of device",
                          differences),
              "fingerprint");
}

void frame_reader::feed(std::string_view piece) {
  while (!piece.empty()) {
    if (open_frame_ == keep_alive_frame) {
      begin_frame(piece.front());
      piece.remove_prefix(1);
      continue;
    }
    const std::size_t limit = open_frame_ == end_frame
                                  ? max_failure_bytes
                                  : record_bytes_ + (secret_.empty() ? 0 : signature_bytes);
    const std::string_view part = piece.substr(0, limit - content_.size());
    content_ += part;
    piece.remove_prefix(part.size());
    if (content_.size() == limit) {
      open_frame_ == end_frame ? finish() : end_record();
    }
  }
}

void frame_reader::finish() const {
  if (open_frame_ != end_frame) {
    throw error("its reply was cut short");
  }
  if (!content_.empty()) {
    throw error("it gave up: " + content_);
  }
}

void frame_reader::begin_frame(char kind) {
  if (kind == block_frame && !secret_.empty()) {
    throw error("it sent a block without a signature; give both servers the same --kv-secret");
  }
  const bool has_record = kind == (secret_.empty() ? block_frame : signed_frame);
  if (!has_record && kind != keep_alive_frame && kind != end_frame) {
    throw error("its reply is not a stream of blocks");
  }
  if (has_record && taken_ == names_.size()) {
    throw error("it sent more blocks than were asked for");
  }
  open_frame_ = kind;
  content_.clear();
  content_.reserve(has_record ? record_bytes_ + signature_bytes : 0);
}

void frame_reader::end_record() {
  if (!secret_.empty() && !is_signed_record(secret_, content_)) {
    throw error("it sent a block that is damaged, or not signed with this server's --kv-secret");
  }
  content_.resize(record_bytes_);
  const auto bytes = std::make_shared<const std::string>(std::move(content_));
  const auto record = block_record::verify(names_[taken_], std::as_bytes(std::span(*bytes)), bytes);
  if (!record) {
    throw error("it sent a block that is damaged, or not the one that was asked for");
  }
  open_frame_ = keep_alive_frame;
  ++taken_;
  take_(*record);
}

}  // namespace troupe
