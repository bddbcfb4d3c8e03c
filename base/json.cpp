#include "base/json.hpp"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <unordered_map>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/text_encoding.hpp"

namespace troupe {
namespace {

/// Builds the document from the parser's events. The library's own builder has no limits,
/// and searches an ordered object from its start for every key that it adds.
class document_builder final : public json::json_sax_t {
public:
  json take_document() { return std::move(document_); }
  const std::string& failure() const { return failure_; }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
  bool string(string_t& value) override { return add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return open(); }
  bool start_array(std::size_t /*size*/) override { return open(); }

  bool key(string_t& name) override {
    open_.back().keys.push_back(std::move(name));
    return true;
  }

  bool end_array() override {
    json array = std::move(open_.back().values);
    open_.pop_back();
    return add(std::move(array));
  }

  bool end_object() override {
    container members = std::move(open_.back());
    open_.pop_back();
    json object = json::object();
    json::object_t::Container& entries = object.get_ref<json::object_t&>();
    entries.reserve(members.keys.size());
    // As in Python, a repeated key keeps its first place and takes its last value.
    std::unordered_map<std::string_view, std::size_t> places;
    for (std::size_t i = 0; i < members.keys.size(); ++i) {
      const auto [place, is_new] = places.emplace(members.keys[i], entries.size());
      if (is_new) {
        entries.emplace_back(members.keys[i], nullptr);
      }
      entries[place->second].second = std::move(members.values[i]);
    }
    return add(std::move(object));
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const json::exception& cause) override {
    std::string_view reason = cause.what();
    reason.remove_prefix(reason.find("] ") + 2);
    // The library goes on to quote the input, which may be huge or not UTF-8.
    reason = reason.substr(0, reason.find("; last read")).substr(0, 200);
    failure_ = fmt::format("is not valid JSON: {}", reason);
    return false;
  }

private:
  struct container {
    std::vector<std::string> keys;
    json::array_t values;
  };

  bool open() {
    if (open_.size() == max_json_depth) {
      failure_ = fmt::format("is nested deeper than the limit of {} levels", max_json_depth);
      return false;
    }
    open_.emplace_back();
    return true;
  }

  bool add(json value) {
    if (++value_count_ > max_json_values) {
      failure_ = fmt::format("has more than the limit of {} JSON values", max_json_values);
      return false;
    }
    if (open_.empty()) {
      document_ = std::move(value);
    } else {
      open_.back().values.push_back(std::move(value));
    }
    return true;
  }

  json document_;
  std::vector<container> open_;
  int value_count_ = 0;
  std::string failure_;
};

std::size_t non_finite_length(std::string_view text) {
  for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
    if (text.starts_with(word)) {
      return word.size();
    }
  }
  return 0;
}

std::string with_non_finite_quoted(std::string_view text) {
  std::string result;
  bool in_string = false;
  while (!text.empty()) {
    if (const auto length = in_string ? 0 : non_finite_length(text); length > 0) {
      result.append("\"").append(text.substr(0, length)).append("\"");
      text.remove_prefix(length);
      continue;
    }
    in_string = in_string != (text.front() == '"');
    const auto piece = text.substr(0, text.front() == '\\' ? 2 : 1);
    result += piece;
    text.remove_prefix(piece.size());
  }
  return result;
}

}  // namespace

json parse_json(std::string_view text, std::string_view subject) {
  if (looks_like_utf16(text)) {
    throw error(fmt::format("{} is not valid JSON: it seems to be UTF-16, not UTF-8", subject));
  }
  document_builder builder;
  if (!json::sax_parse(text, &builder)) {
    throw error(fmt::format("{} {}", subject, builder.failure()));
  }
  return builder.take_document();
}

json read_json_object(const std::filesystem::path& path) {
  json document = parse_json(with_non_finite_quoted(read_text_file(path)), path.string());
  if (!document.is_object()) {
    throw error(fmt::format("{} must hold a JSON object", path.string()));
  }
  return document;
}

}  // namespace troupe
