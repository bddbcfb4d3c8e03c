#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "model/hub/http_client.hpp"
#include "model/hub/locate.hpp"
#include "model/hub/output_file.hpp"

namespace troupe {

constexpr int max_redirects = 10;
constexpr std::size_t max_file_list_bytes = 16 << 20;
constexpr std::uint64_t max_remote_file_bytes = 10'000'000'000'000;

struct remote_file {
  std::string name;
  std::string hash;  ///< Has passed `is_content_hash`.
  std::uint64_t size_bytes = 0;
};

struct file_lookup {
  std::optional<remote_file> file;
  /// A mirror's bare 404 may only mean that the mirror lacks the file.
  bool is_surely_absent = false;
};

/// Reads one commit of one model from the hub. It retries what may pass, and turns a refusal into
/// an `error` that says what to do.
class hub_client {
public:
  /// Asks the hub which commit the revision stands for.
  hub_client(const hub_settings& settings, model_reference model);

  const std::string& commit() const { return commit_; }
  const std::string& origin() const { return origin_; }
  /// All of the commit's, unchecked. Known only for a model without a `config_name`.
  const std::vector<std::string>& file_names() const { return file_names_; }

  file_lookup look_up(const std::string& name);

  /// Extends `into`, which holds a prefix of the file, to the file's size. `on_piece` is told the
  /// size of each piece after it is written.
  void fetch_rest(const remote_file& file, output_file& into,
                  const std::function<void(std::uint64_t)>& on_piece);

private:
  void list_files();
  std::string fetch_file_list();
  std::string url_of(const std::string& revision, const std::string& name) const;
  http_reply head(const std::string& revision, const std::string& name);
  http_reply get(std::string& url, std::uint64_t first_byte, const body_sink& sink);
  void fetch_once(const remote_file& file, output_file& into,
                  const std::function<void(std::uint64_t)>& on_piece);
  std::string next_url(const std::string& url, const http_reply& reply, int redirects) const;
  [[noreturn]] void throw_refusal(const http_reply& reply, const std::string& name) const;
  error not_a_hub(std::string_view problem) const;

  http_client http_;
  std::string endpoint_;
  std::string origin_;
  bool has_token_;
  model_reference model_;
  std::string commit_;
  std::vector<std::string> file_names_;
};

}  // namespace troupe
