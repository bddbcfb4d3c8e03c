#include "model/hub/hub_client.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/excerpt.hpp"
#include "base/json.hpp"
#include "base/parse_number.hpp"
#include "model/adapter_files.hpp"
#include "model/hub/names.hpp"
#include "model/hub/retry.hpp"

namespace troupe {
namespace {

/// Where the hub redirects, its "x-linked-" header describes the file and the plain one does not.
std::string linked_header(const http_reply& reply, const char* linked, const char* plain) {
  return reply.header(reply.headers.contains(linked) ? linked : plain);
}

std::string content_hash_of(const http_reply& reply) {
  std::string tag = linked_header(reply, "x-linked-etag", "etag");
  std::erase(tag, '"');
  return tag.starts_with("W/") ? tag.substr(2) : tag;
}

bool describes_linked_file(const http_reply& reply) {
  return reply.headers.contains("x-linked-etag") && reply.headers.contains("x-linked-size");
}

bool says_absent(const http_reply& reply) {
  const std::string code = reply.header("x-error-code");
  return reply.status == 404 && (code.empty() || code == "EntryNotFound");
}

bool is_found(const http_reply& reply) {
  return reply.status == 200 || !reply.redirect_url.empty();
}

void throw_if_transient(const http_reply& reply, const std::string& url) {
  if (reply.status == 408 || reply.status == 429 || reply.status >= 500) {
    const auto seconds = std::min<std::uint64_t>(
        parse_number<std::uint64_t>(reply.header("retry-after")).value_or(0),
        max_retry_after.count());
    throw transient_error(
        fmt::format("{} is busy or failing (HTTP {}); try again later{}", origin_of(url),
                    reply.status,
                    reply.status == 429 ? ", or set HF_TOKEN for a higher limit" : ""),
        std::chrono::seconds(seconds));
  }
}

}  // namespace

hub_client::hub_client(const hub_settings& settings, model_reference model)
    : http_(settings),
      endpoint_(settings.endpoint),
      origin_(origin_of(endpoint_)),
      has_token_(!settings.token.empty()),
      model_(std::move(model)) {
  if (origin_.empty()) {
    throw error("HF_ENDPOINT is not a valid URL; correct it or unset it");
  }
  if (model_.config_name.empty()) {
    list_files();
  } else if (const http_reply reply = head(model_.revision, model_.config_name); is_found(reply)) {
    commit_ = reply.header("x-repo-commit");
  } else {
    throw_refusal(reply, model_.config_name);
  }
  commit_ = is_commit(model_.revision) ? model_.revision : commit_;
  if (!is_commit(commit_)) {
    throw not_a_hub("names no valid commit");
  }
}

void hub_client::list_files() {
  std::string text;
  with_retries([&] { text = fetch_file_list(); });
  try {
    const json list = parse_json(text, "the hub's list of files");
    commit_ = list.at("sha").get<std::string>();
    for (const json& file : list.at("siblings")) {
      file_names_.push_back(file.at("rfilename").get<std::string>());
    }
  } catch (const std::exception&) {
    throw not_a_hub("gives no valid list of files");
  }
}

std::string hub_client::fetch_file_list() {
  std::string text;
  const body_sink append = [&](const http_reply&, std::string_view piece) {
    if (text.size() + piece.size() > max_file_list_bytes) {
      throw not_a_hub(
          fmt::format("sends a list of files over the limit of {} MiB", max_file_list_bytes >> 20));
    }
    text += piece;
  };
  std::string url = fmt::format("{}/api/models/{}/revision/{}", endpoint_, model_.name,
                                url_encode(model_.revision));
  const http_reply reply = get(url, 0, append);
  if (reply.status != 200) {
    throw_refusal(reply, "list of files");
  }
  return text;
}

/// Follows redirects, and leaves the last URL in `url`.
http_reply hub_client::get(std::string& url, std::uint64_t first_byte, const body_sink& sink) {
  http_reply reply = http_.get(url, first_byte, sink);
  for (int redirects = 0; !reply.redirect_url.empty(); ++redirects) {
    url = next_url(url, reply, redirects);
    reply = http_.get(url, first_byte, sink);
  }
  throw_if_transient(reply, url);
  return reply;
}

file_lookup hub_client::look_up(const std::string& name) {
  const http_reply reply = head(commit_, name);
  if (says_absent(reply)) {
    return {.is_surely_absent = reply.headers.contains("x-error-code")};
  }
  if (!is_found(reply)) {
    throw_refusal(reply, name);
  }
  if (reply.headers.contains("x-repo-commit") && reply.header("x-repo-commit") != commit_) {
    throw not_a_hub(fmt::format("offers {} from another commit than {}", name, commit_));
  }
  std::string hash = content_hash_of(reply);
  if (!is_content_hash(hash)) {
    throw not_a_hub(fmt::format("gives no valid checksum for {}", name));
  }
  const auto size_bytes =
      parse_number<std::uint64_t>(linked_header(reply, "x-linked-size", "content-length"));
  if (!size_bytes || *size_bytes > max_remote_file_bytes) {
    throw not_a_hub(fmt::format("gives no valid size for {}", name));
  }
  return {.file = remote_file{name, std::move(hash), *size_bytes}};
}

void hub_client::fetch_rest(const remote_file& file, output_file& into,
                            const std::function<void(std::uint64_t)>& on_piece) {
  with_retries([&] { fetch_once(file, into, on_piece); }, [&] { return into.size_bytes(); });
}

std::string hub_client::url_of(const std::string& revision, const std::string& name) const {
  return fmt::format("{}/{}/resolve/{}/{}", endpoint_, model_.name, url_encode(revision),
                     url_encode(name, "/"));
}

/// The reply that describes the file, with what the redirects before it have said of the file.
http_reply hub_client::head(const std::string& revision, const std::string& name) {
  std::string url = url_of(revision, name);
  std::map<std::string, std::string> said_before;
  for (int redirects = 0;; ++redirects) {
    http_reply reply;
    with_retries([&] {
      reply = http_.head(url);
      throw_if_transient(reply, url);
    });
    for (const char* header : {"x-repo-commit", "x-linked-etag", "x-linked-size"}) {
      if (said_before.contains(header)) {
        reply.headers[header] = said_before[header];
      }
    }
    if (reply.redirect_url.empty() || describes_linked_file(reply)) {
      return reply;
    }
    url = next_url(url, reply, redirects);
    said_before = std::move(reply.headers);
  }
}

/// Each attempt begins at the hub, because the signed URLs that it redirects to expire.
void hub_client::fetch_once(const remote_file& file, output_file& into,
                            const std::function<void(std::uint64_t)>& on_piece) {
  const std::uint64_t first_byte = into.size_bytes();
  if (first_byte == file.size_bytes) {
    return;
  }
  bool has_begun = false;
  const body_sink write = [&](const http_reply& reply, std::string_view piece) {
    if (!std::exchange(has_begun, true)) {
      if (reply.status != 206) {
        into.clear();  // The server ignores ranges and sends the whole file.
      } else if (!reply.header("content-range").starts_with(fmt::format("bytes {}-", first_byte))) {
        into.clear();
        throw transient_error(not_a_hub("sends the wrong part of " + file.name).what());
      }
    }
    if (into.size_bytes() + piece.size() > file.size_bytes) {
      into.clear();
      throw not_a_hub(
          fmt::format("sends more than the {} bytes of {}", file.size_bytes, file.name));
    }
    into.append(piece);
    on_piece(piece.size());
  };

  std::string url = url_of(commit_, file.name);
  const http_reply reply = get(url, first_byte, write);
  if (reply.status == 416) {
    into.clear();  // The server refuses ranges; the next attempt asks for none.
  } else if (reply.status / 100 != 2 && origin_of(url) != origin_) {
    throw transient_error(fmt::format("{} refuses {} (HTTP {}); check that your network allows it",
                                      origin_of(url), file.name, reply.status));
  } else if (reply.status / 100 != 2) {
    throw_refusal(reply, file.name);
  }
  if (into.size_bytes() < file.size_bytes) {
    throw transient_error(fmt::format("{} ends after {} of {} bytes; start again to resume",
                                      file.name, into.size_bytes(), file.size_bytes));
  }
}

std::string hub_client::next_url(const std::string& url, const http_reply& reply,
                                 int redirects) const {
  if (redirects == max_redirects) {
    throw not_a_hub(fmt::format("redirects more than {} times", max_redirects));
  }
  const std::string target = origin_of(reply.redirect_url);
  if (target.empty() || (origin_of(url).starts_with("https:") && !target.starts_with("https:"))) {
    throw not_a_hub("redirects to a URL that is not https");
  }
  return reply.redirect_url;
}

void hub_client::throw_refusal(const http_reply& reply, const std::string& name) const {
  const std::string code = reply.header("x-error-code");
  const auto refusal = [&](std::string_view text) {
    return error(error_kind::not_found, fmt::format("{} {}", model_.name, text));
  };
  if (code == "GatedRepo") {
    throw refusal(fmt::format("is gated; accept its terms at {}/{} {}", origin_, model_.name,
                              has_token_ ? "with the account that your token belongs to"
                                         : "and set HF_TOKEN to your access token"));
  }
  if (code == "RevisionNotFound") {
    throw refusal(fmt::format("has no revision {}; give --revision a branch, a tag or a commit",
                              in_quotes(model_.revision)));
  }
  if (code == "EntryNotFound") {
    throw refusal(fmt::format("has no {}; choose {}", name,
                              name == adapter_config_name ? "an adapter that PEFT has saved"
                                                          : "a model in the transformers format"));
  }
  if (says_absent(reply)) {
    throw refusal(fmt::format("has no {} for revision {} at {}; check the name and --revision",
                              name, in_quotes(model_.revision), origin_));
  }
  // To callers without access, the hub does not tell a private model from a missing one.
  if (code == "RepoNotFound" || reply.status == 401 || reply.status == 403) {
    throw refusal(fmt::format(
        "is not a folder, and {} has no such model or denies access (HTTP {}); check the name, {}",
        origin_, reply.status,
        has_token_ ? "and that your token (HF_TOKEN or the token file) is valid and may read it"
                   : "or set HF_TOKEN if the model is private"));
  }
  throw not_a_hub(fmt::format("answers HTTP {} for {}", reply.status, name));
}

error hub_client::not_a_hub(std::string_view problem) const {
  return error(error_kind::unavailable,
               fmt::format("cannot download {}: {} {}; check HF_ENDPOINT and the proxy variables",
                           model_.name, origin_, problem));
}

}  // namespace troupe
