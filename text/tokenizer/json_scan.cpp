#include "text/tokenizer/json_scan.hpp"

#include <fmt/core.h>

#include <utility>

#include "base/error.hpp"
#include "base/excerpt.hpp"
#include "base/json.hpp"
#include "text/tokenizer/json_cursor.hpp"
#include "text/tokenizer/vocabulary.hpp"

namespace troupe {
namespace {

/// Values outside the vocabulary and the merges. An added token takes eight.
constexpr std::size_t max_settings = 1 << 21;
constexpr std::size_t max_merges = 1 << 23;

class document_scanner {
public:
  explicit document_scanner(std::string_view text) : cursor_(text) {}

  tokenizer_document scan() && {
    document_.settings = read_setting("tokenizer.json", {}, 0);
    cursor_.expect_end();
    return std::move(document_);
  }

private:
  using kind = setting::kind;

  setting read_setting(std::string_view name, std::string_view parent_name, int depth) {
    if (depth > max_json_depth) {
      throw error(fmt::format("it is nested deeper than the limit of {} levels", max_json_depth));
    }
    if (++setting_count_ > max_settings) {
      throw error(fmt::format("it has more than the limit of {} settings", max_settings));
    }
    setting value{.name = std::string(name)};
    const bool is_in_model = depth == 2 && parent_name == "model";
    const auto read_child = [&](std::string_view key) {
      value.children.push_back(read_setting(key, value.name, depth + 1));
    };
    if (cursor_.peek() == '{') {
      value.type = kind::object;
      if (is_in_model && name == "vocab") {
        cursor_.read_object([this](std::string_view spelling) { read_token(spelling); });
      } else {
        cursor_.read_object(read_child);
      }
    } else if (cursor_.peek() == '[') {
      value.type = kind::array;
      if (is_in_model && name == "merges") {
        cursor_.read_array([this] { read_merge(); });
      } else if (is_in_model && name == "vocab") {
        cursor_.read_array([this] { read_scored_token(); });
      } else {
        // An element's name serves only for messages, and is cut so that its copies stay small.
        cursor_.read_array([&] { read_child(value.name.substr(0, 32)); });
      }
    } else {
      read_scalar(value);
    }
    return value;
  }

  void read_scalar(setting& value) {
    if (cursor_.peek() == '"') {
      value.type = kind::string;
      value.text = cursor_.read_string();
    } else if (const bool is_true = cursor_.skip("true"); is_true || cursor_.skip("false")) {
      value.type = kind::boolean;
      value.number = is_true ? 1 : 0;
    } else if (!cursor_.skip("null")) {
      value.type = kind::number;
      value.number = cursor_.read_number();
    }
  }

  void read_token(std::string_view spelling) {
    const char first = cursor_.peek();
    const double id = first >= '0' && first <= '9' ? cursor_.read_number() : -1;
    if (!is_token_id(id)) {
      throw error(fmt::format("the id of {} must be a whole number from 0 to {}",
                              in_quotes(spelling), max_token_id));
    }
    document_.spellings.push_back(spelling);
    document_.ids.push_back(static_cast<token_id>(id));
  }

  void read_scored_token() {
    if (document_.ids.size() > max_token_id) {
      throw error(fmt::format("it has more than the limit of {} tokens", max_token_id + 1));
    }
    check_scored_token(cursor_.skip("[") && cursor_.peek() == '"');
    document_.spellings.push_back(cursor_.read_string());
    document_.ids.push_back(static_cast<token_id>(document_.ids.size()));
    check_scored_token(cursor_.skip(","));
    document_.scores.push_back(cursor_.read_score());
    check_scored_token(cursor_.skip("]"));
  }

  static void check_scored_token(bool is_well_formed) {
    if (!is_well_formed) {
      throw error("each entry of a Unigram vocabulary must be a token and its score");
    }
  }

  void read_merge() {
    if (cursor_.peek() != '[') {
      add_merge_line(read_merge_string());
      return;
    }
    const auto size_before = document_.merge_halves.size();
    cursor_.read_array([this] { add_merge_half(read_merge_string()); });
    check_merge(document_.merge_halves.size() == size_before + 2);
  }

  std::string_view read_merge_string() {
    check_merge(cursor_.peek() == '"');
    return cursor_.read_string();
  }

  void add_merge_line(std::string_view line) {
    // The header of merges.txt, which some converters carry over.
    if (line.starts_with("#version")) {
      return;
    }
    const auto space = line.find(' ');
    check_merge(space != std::string_view::npos && space == line.rfind(' '));
    add_merge_half(line.substr(0, space));
    add_merge_half(line.substr(space + 1));
  }

  void add_merge_half(std::string_view spelling) {
    if (document_.merge_halves.size() == 2 * max_merges) {
      throw error(fmt::format("it has more than the limit of {} merges", max_merges));
    }
    document_.merge_halves.push_back(spelling);
  }

  static void check_merge(bool is_well_formed) {
    if (!is_well_formed) {
      throw error("each merge must be two tokens, as a pair or with one space between them");
    }
  }

  json_cursor cursor_;
  tokenizer_document document_;
  std::size_t setting_count_ = 0;
};

}  // namespace

tokenizer_document scan_tokenizer_json(std::string_view text) {
  return document_scanner(text).scan();
}

}  // namespace troupe
