#include "text/answers/call_reader.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/keyed_random.hpp"
#include "text/utf8.hpp"

namespace troupe {
namespace {

constexpr std::size_t max_header_bytes = 2 * max_tool_name_bytes;

/// Empty if the call has arguments that are no object.
std::string arguments_in(const json& call) {
  const auto given = call.find(call.contains("arguments") ? "arguments" : "parameters");
  if (given == call.end() || given->is_null()) {
    return "{}";
  }
  if (given->is_string()) {
    return given->get<std::string>();
  }
  return given->is_object() ? spaced_json(*given) : "";
}

std::string plain_member(const offered_tool& tool, const std::string& key, std::string_view text) {
  const auto known = tool.parameters.find(key);
  return fmt::format(
      "{}: {}", json(key).dump(),
      xml_value_as_json(text, known != tool.parameters.end() ? known->second : value_kinds{}));
}

/// `tag` is such as `KEY" string="true"`.
std::string marked_member(std::string_view tag, std::string_view text) {
  const bool is_string = tag.ends_with(R"( string="true")");
  return fmt::format("{}: {}", json(tag.substr(0, tag.find('"'))).dump(),
                     is_string ? json(to_valid_utf8(text)).dump() : xml_value_as_json(text, {}));
}

}  // namespace

call_reader::call_reader(const answer_plan& plan, int choice)
    : plan_(&plan),
      format_(&call_format_named(plan.call_format)),
      id_seed_(mix_bits(plan.id_seed + choice) ^ plan.id_seed) {}

void call_reader::begin() {
  enter(stage::lead, readable(format_->before_first_name()));
  if (markup_.empty()) {
    enter_call();
  }
}

call_reader::verdict call_reader::push(char byte, bool is_hidden,
                                       std::vector<tool_call_piece>& out) {
  switch (stage_) {
    case stage::object:
      return is_hidden ? verdict::undecided : read_object(byte, out);
    case stage::json_arguments:
      // The grammar has taken a special token for its text.
      return is_hidden && !plan_->is_enforced ? verdict::undecided : read_json_arguments(byte, out);
    case stage::header:
      return read_header(byte, out);
    case stage::key:
    case stage::value:
      return read_parameter(byte, out);
    default:
      return read_markup(byte, out);
  }
}

/// An object's members may come in any order, so its markup ends before the brace.
std::string_view call_reader::readable(std::string_view lead) const {
  return reads_whole_objects() ? lead.substr(0, lead.find('{')) : lead;
}

void call_reader::enter(stage next, std::string_view markup, std::string_view other_markup) {
  stage_ = next;
  text_.clear();
  scanner_ = {};
  markup_ = markup;
  other_markup_ = other_markup;
  if (next != stage::lead || !plan_->is_enforced) {
    std::erase_if(markup_, is_white_space);
    std::erase_if(other_markup_, is_white_space);
  }
}

void call_reader::enter_call() {
  arguments_.clear();
  sent_bytes_ = 0;
  is_announced_ = false;
  enter(reads_whole_objects() ? stage::object : stage::header);
}

call_reader::verdict call_reader::read_markup(char byte, std::vector<tool_call_piece>& out) {
  // The grammar vouches only for a call that begins exactly as it would have it.
  if (is_white_space(byte) && (stage_ != stage::lead || !plan_->is_enforced)) {
    return stage_ == stage::tag ? progress(out) : verdict::undecided;
  }
  text_ += byte;
  if (text_ != markup_ && text_ != other_markup_) {
    if (markup_.starts_with(text_) || other_markup_.starts_with(text_)) {
      // Half a character is not taken: it may end as another, and then be text.
      const bool is_taken = stage_ == stage::tag && count_truncated_bytes(text_) == 0;
      return is_taken ? progress(out) : verdict::undecided;
    }
    return is_closing() ? verdict::left : verdict::broken;
  }
  if (stage_ == stage::closing) {
    return after_closing();
  }
  if (stage_ == stage::tag && text_ == markup_) {
    enter(stage::key);
    return progress(out);
  }
  if (stage_ == stage::tag) {
    arguments_ += '}';
    return complete(out);
  }
  if (text_ == other_markup_) {
    return verdict::finished;
  }
  enter_call();
  return verdict::undecided;
}

call_reader::verdict call_reader::read_object(char byte, std::vector<tool_call_piece>& out) {
  text_ += byte;
  if (const auto status = scanner_.push(byte); status != object_scanner::status::complete) {
    return status == object_scanner::status::broken ? verdict::broken : verdict::undecided;
  }
  const auto call = parse_object(text_);
  if (!call || !call->contains("name") || !call->at("name").is_string() ||
      !choose_tool(call->at("name").get_ref<const std::string&>())) {
    return verdict::broken;
  }
  arguments_ = arguments_in(*call);
  return complete(out);
}

call_reader::verdict call_reader::read_header(char byte, std::vector<tool_call_piece>& out) {
  text_ += byte;
  const bool is_exact = plan_->is_enforced || format_->header_end.empty();
  const std::string_view end = is_exact ? format_->after_name : format_->header_end;
  if (!text_.ends_with(end)) {
    return text_.size() < max_header_bytes ? verdict::undecided : verdict::broken;
  }
  std::string_view name(text_.data(), text_.size() - end.size());
  if (!plan_->is_enforced) {
    name = without_white_space_around(name);
    name = name.substr(0, name.find_first_not_of(tool_name_alphabet));
  }
  if (!choose_tool(name)) {
    return verdict::broken;
  }
  if (format_->xml != nullptr) {
    arguments_ += '{';
    enter(stage::tag, format_->xml->parameter_open, format_->xml->call_close);
  } else {
    enter(stage::json_arguments);
  }
  return progress(out);
}

call_reader::verdict call_reader::read_json_arguments(char byte,
                                                      std::vector<tool_call_piece>& out) {
  const auto status = scanner_.push(byte);
  if (status == object_scanner::status::broken) {
    return verdict::broken;
  }
  if (status != object_scanner::status::before) {
    arguments_ += byte;
  }
  return status == object_scanner::status::complete ? complete(out) : progress(out);
}

call_reader::verdict call_reader::read_parameter(char byte, std::vector<tool_call_piece>& out) {
  const xml_spelling& xml = *format_->xml;
  if (stage_ == stage::key && byte == '>' && (!xml.marks_strings || text_.ends_with('"'))) {
    key_ = to_valid_utf8(text_);
    enter(stage::value);
    return progress(out);
  }
  text_ += byte;
  if (stage_ == stage::value && text_.ends_with(xml.parameter_close)) {
    text_.resize(text_.size() - xml.parameter_close.size());
    arguments_ += arguments_.size() > 1 ? ", " : "";
    arguments_ +=
        xml.marks_strings ? marked_member(key_, text_) : plain_member(*tool_, key_, text_);
    enter(stage::tag, xml.parameter_open, xml.call_close);
  }
  return progress(out);
}

bool call_reader::choose_tool(std::string_view name) {
  const auto found = std::ranges::find(plan_->tools, name, &offered_tool::name);
  tool_ = found != plan_->tools.end() ? &*found : nullptr;
  return tool_ != nullptr;
}

call_reader::verdict call_reader::progress(std::vector<tool_call_piece>& out) {
  if (!plan_->is_enforced) {
    return verdict::undecided;
  }
  send(out);
  return verdict::taken;
}

call_reader::verdict call_reader::complete(std::vector<tool_call_piece>& out) {
  if (!parse_object(arguments_)) {
    return verdict::broken;
  }
  send(out);
  ++whole_;
  std::string_view closing = format_->after_arguments;
  if (reads_whole_objects() || format_->xml != nullptr) {
    closing.remove_prefix(closing.find_first_of("}>") + 1);  // That much has been read.
  }
  enter(stage::closing, closing);
  return markup_.empty() ? after_closing() : verdict::taken;
}

call_reader::verdict call_reader::after_closing() {
  if (format_->list_close.empty()) {
    return verdict::finished;
  }
  enter(stage::between, readable(format_->before_next_name()), format_->list_close);
  return verdict::taken;
}

void call_reader::send(std::vector<tool_call_piece>& out) {
  if (!std::exchange(is_announced_, true)) {
    out.push_back({.index = announced_,
                   .id = fmt::format("call_{:016x}", mix_bits(id_seed_ + announced_)),
                   .name = tool_->name});
    ++announced_;
  }
  if (sent_bytes_ == arguments_.size()) {
    return;
  }
  if (out.empty()) {
    out.push_back({.index = announced_ - 1});
  }
  out.back().arguments.append(arguments_, std::exchange(sent_bytes_, arguments_.size()));
}

}  // namespace troupe
