#include "cli/yaml.hpp"

#include <fmt/core.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/ascii.hpp"
#include "base/error.hpp"
#include "base/json.hpp"
#include "base/parse_number.hpp"

namespace troupe {
namespace {

/// Builds the tree from the parser's events. The library's own has no limits.
class tree_builder final : public YAML::EventHandler {
public:
  yaml_value take_document() { return std::move(document_); }

  void OnDocumentStart(const YAML::Mark& /*mark*/) override {}
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    add(counted({}, mark), anchor, mark);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    if (tag.size() > 1 && !tag.starts_with("tag:yaml.org,")) {
      throw YAML::Exception(mark, "tags are not supported; quote a value that begins with '!'");
    }
    const bool is_plain = tag != "!" && !tag.ends_with(":str");
    add(counted({yaml_kind::scalar, text, is_plain}, mark), anchor, mark);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    if (!anchored_.contains(anchor)) {
      throw YAML::Exception(mark, "an alias lies within what it stands for");
    }
    add(counted(anchored_.at(anchor), mark), YAML::NullAnchor, mark);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open_.push_back({counted({yaml_kind::list}, mark), anchor, mark});
  }

  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open_.push_back({counted({yaml_kind::mapping}, mark), anchor, mark});
  }

  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

private:
  struct container {
    yaml_value value;
    YAML::anchor_t anchor = YAML::NullAnchor;
    YAML::Mark mark;
    std::optional<yaml_value> key;  ///< That waits for its value.
  };

  void count(const yaml_value& value, std::size_t depth, const YAML::Mark& mark) {
    if (depth > max_yaml_depth) {
      throw YAML::Exception(
          mark, fmt::format("this is nested deeper than the limit of {} levels", max_yaml_depth));
    }
    text_bytes_ += value.text.size() + value.key.size();
    if (++value_count_ > max_yaml_values || text_bytes_ > max_yaml_text_bytes) {
      throw YAML::Exception(
          mark, fmt::format("with its aliases, the file is over the limit of {} values or {} MiB",
                            max_yaml_values, max_yaml_text_bytes >> 20));
    }
    for (const yaml_value& item : value.items) {
      count(item, depth + 1, mark);
    }
  }

  yaml_value counted(const yaml_value& value, const YAML::Mark& mark) {
    count(value, open_.size(), mark);
    return value;
  }

  void close() {
    container ended = std::move(open_.back());
    open_.pop_back();
    add(std::move(ended.value), ended.anchor, ended.mark);
  }

  void add(yaml_value value, YAML::anchor_t anchor, const YAML::Mark& mark) {
    if (anchor != YAML::NullAnchor) {
      anchored_[anchor] = value;
    }
    value.line = mark.line + 1;
    if (open_.empty()) {
      if (value.kind != yaml_kind::null && document_.kind != yaml_kind::null) {
        throw YAML::Exception(mark, "a second document begins here, but there may be only one");
      }
      if (value.kind != yaml_kind::null) {
        document_ = std::move(value);
      }
    } else if (open_.back().value.kind == yaml_kind::list) {
      open_.back().value.items.push_back(std::move(value));
    } else {
      add_to_mapping(open_.back(), std::move(value), mark);
    }
  }

  static void add_to_mapping(container& mapping, yaml_value value, const YAML::Mark& mark) {
    if (!mapping.key) {
      if (value.kind != yaml_kind::scalar) {
        throw YAML::Exception(mark, "a key must be a text");
      }
      mapping.key = std::move(value);
      return;
    }
    value.key = mapping.key->text;
    value.line = mapping.key->line;
    if (value.key == "<<" && mapping.key->is_plain) {
      merge(mapping.value, value, mark);
    } else {
      mapping.value.set(std::move(value));
    }
    mapping.key.reset();
  }

  static void merge(yaml_value& mapping, const yaml_value& source, const YAML::Mark& mark) {
    if (source.kind != yaml_kind::list && source.kind != yaml_kind::mapping) {
      throw YAML::Exception(mark, "'<<' takes mappings");
    }
    for (const yaml_value& item : source.items) {
      if (source.kind == yaml_kind::list) {
        merge(mapping, item, mark);
      } else if (std::ranges::count(mapping.items, item.key, &yaml_value::key) == 0) {
        mapping.items.push_back(item);
      }
    }
  }

  yaml_value document_;
  std::vector<container> open_;
  std::map<YAML::anchor_t, yaml_value> anchored_;
  int value_count_ = 0;
  std::size_t text_bytes_ = 0;
};

json json_of_plain(const yaml_value& scalar) {
  if (const auto truth = scalar.truth()) {
    return *truth;
  }
  std::string digits = scalar.text;
  if (!digits.starts_with('_')) {
    std::erase(digits, '_');
  }
  if (const auto whole = parse_number<std::int64_t>(digits)) {
    return *whole;
  }
  // Without a point it is text, as a commit such as 1e50 has to be.
  const auto number = parse_number<double>(digits);
  const bool is_number = number && std::isfinite(*number) && digits.find('.') != std::string::npos;
  return is_number ? json(*number) : json(scalar.text);
}

json json_of(const yaml_value& value) {
  if (value.kind == yaml_kind::null) {
    return nullptr;
  }
  if (value.kind == yaml_kind::scalar) {
    return value.is_plain ? json_of_plain(value) : json(value.text);
  }
  json container = value.kind == yaml_kind::list ? json::array() : json::object();
  for (const yaml_value& item : value.items) {
    (container.is_array() ? container.emplace_back() : container[item.key]) = json_of(item);
  }
  return container;
}

}  // namespace

void yaml_value::set(yaml_value item) {
  const auto earlier = std::ranges::find(items, item.key, &yaml_value::key);
  (earlier == items.end() ? items.emplace_back() : *earlier) = std::move(item);
}

std::optional<bool> yaml_value::truth() const {
  const std::string word = ascii_lowercase(text);
  if (word == "true" || word == "yes" || word == "on") {
    return true;
  }
  return word == "false" || word == "no" || word == "off" ? std::optional(false) : std::nullopt;
}

std::string yaml_value::to_json() const {
  return json_of(*this).dump(-1, ' ', /*ensure_ascii=*/false, json::error_handler_t::replace);
}

yaml_value parse_yaml(const std::string& text, const std::string& file) {
  // The library takes a quote that is never closed, if the text ends with a line feed.
  std::istringstream stream(text.ends_with('\n') ? text + '#' : text);
  tree_builder builder;
  try {
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const YAML::Exception& failure) {
    // What follows a colon is a quotation.
    throw error(fmt::format("{}:{}: cannot read this YAML: {}", file, failure.mark.line + 1,
                            failure.msg.substr(0, failure.msg.find(':'))));
  }
  return builder.take_document();
}

}  // namespace troupe
