#pragma once

// How families of models spell tool calls and reasoning. These tables serve the parser, the
// grammar that enforces calls, and the prompts of templates that cannot write them.

#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace troupe {

class chat_template;

constexpr std::size_t max_tool_name_bytes = 128;
constexpr std::string_view tool_name_alphabet =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.:/";

/// One argument is spelled: parameter_open, KEY, the tag's end, VALUE, parameter_close.
struct xml_spelling {
  std::string_view grammar_style;  ///< XGrammar's name for it.
  std::string_view parameter_open;
  std::string_view parameter_close;
  std::string_view call_close;
  /// Whether the tag ends with `" string="true">` or `" string="false">`. If not, it ends with `>`,
  /// the value stands on lines of its own, and only the schema tells its type.
  bool marks_strings = false;
};

/// One call is spelled: marker, list_open, before_name, NAME, after_name, ARGUMENTS,
/// after_arguments, list_close. The next follows the separator inside the list, and where there is
/// no `list_close`, begins again with the marker.
struct call_format {
  std::string_view name;
  std::array<std::string_view, 3> signs;    ///< A template of this format has them all.
  std::array<std::string_view, 3> markers;  ///< Any begins a call. The first is the usual one.
  bool may_lack_marker = false;             ///< At the beginning of an answer.
  std::string_view list_open;
  std::string_view before_name;
  std::string_view after_name;
  std::string_view header_end;        ///< If set, other spellings of `after_name` end with this.
  const xml_spelling* xml = nullptr;  ///< Null if the arguments are JSON.
  std::string_view after_arguments;
  std::string_view separator;
  std::string_view list_close;
  bool takes_several = true;
  std::size_t id_bytes = 0;  ///< If set, its templates refuse an id of another length.

  /// Whether the name and the arguments are members of one JSON object.
  bool is_object() const { return before_name.find('{') != std::string_view::npos; }

  std::string before_first_name() const;  ///< After the marker.
  std::string before_next_name() const;   ///< After the call before it.
};

struct reasoning_format {
  std::array<std::string_view, 2> signs;
  std::string_view open;
  std::string_view close;
  /// What follows `close`: always, and then unless a call comes.
  std::string_view after_close;
  std::string_view before_content;
  std::array<std::string_view, 7> framing;  ///< Belongs to no part of the answer.
};

std::span<const call_format> all_call_formats();
std::span<const reasoning_format> all_reasoning_formats();

/// Null if the template has the signs of none.
const call_format* find_call_format(const chat_template& source);
const reasoning_format* find_reasoning_format(const chat_template& source);

/// Hermes' for a template that has no format of its own.
const call_format& call_format_of(const chat_template& source);

/// The name must be that of a format.
const call_format& call_format_named(std::string_view name);

}  // namespace troupe
