#include "text/answers/answer_parser.hpp"

#include <algorithm>
#include <utility>

namespace troupe {

void answer_parts::add(std::string_view more_reasoning, std::string_view more_content,
                       const std::vector<tool_call_piece>& pieces) {
  reasoning += more_reasoning;
  content += more_content;
  for (const tool_call_piece& piece : pieces) {
    if (piece.id.empty()) {
      calls.back().arguments += piece.arguments;
    } else {
      calls.push_back(piece);
    }
  }
}

answer_parser::answer_parser(std::shared_ptr<const answer_plan> plan, int choice)
    : plan_(std::move(plan)),
      region_(plan_->begins_in_reasoning ? region::reasoning : region::content),
      is_at_opening_(!plan_->continues_message),
      has_reasoning_(plan_->continues_message) {
  markers_.push_back({plan_->reasoning_open, meaning::open_reasoning});
  for (const std::string& text : plan_->reasoning_closes) {
    markers_.push_back({text, meaning::close_reasoning});
  }
  for (const std::string& text : plan_->framing) {
    markers_.push_back({text, meaning::framing});
  }
  if (!plan_->call_format.empty()) {
    const call_format& format = calls_.emplace(*plan_, choice).format();
    for (const std::string_view text : format.markers) {
      markers_.push_back({text, meaning::begin_calls});
    }
    if (format.may_lack_marker) {
      bare_call_start_ = format.before_first_name().front();
    }
  }
  std::erase_if(markers_, [](const marker& one) { return one.text.empty(); });
}

void answer_parser::push(std::string_view text, bool is_hidden, answer_parts& out) {
  for (const char byte : text) {
    read({byte, is_hidden}, out);
  }
}

void answer_parser::finish(answer_parts& out) {
  // What begins with a special token is markup, even if the end has cut it short. So is what a
  // grammar has put behind a marker.
  const bool is_forced = plan_->is_enforced && !held_.empty() && held_[0].byte != bare_call_start_;
  if (region_ == region::calls ? is_forced || calls_->is_closing()
                               : !held_.empty() && held_[0].is_hidden) {
    held_.clear();
  }
  give_up(held_.size(), out);
  if (region_ == region::content && !follows_markup_) {
    out.content += spaces_;
  }
  spaces_.clear();
}

void answer_parser::read(symbol next, answer_parts& out) {
  if (region_ == region::content && is_at_opening_ && held_.empty() && !next.is_hidden &&
      next.byte == bare_call_start_) {
    obey(meaning::begin_calls);
  }
  if (region_ == region::calls) {
    read_call(next, out);
  } else {
    read_text(next, out);
  }
}

void answer_parser::read_text(symbol next, answer_parts& out) {
  held_.push_back(next);
  for (const auto& [text, what] : markers_) {
    if (counts_here(what) &&
        std::ranges::equal(held_, text.substr(0, held_.size()), {}, &symbol::byte)) {
      if (held_.size() == text.size()) {
        obey(what);
      }
      return;
    }
  }
  give_up(1, out);
}

void answer_parser::read_call(symbol next, answer_parts& out) {
  held_.push_back(next);
  const auto verdict = calls_->push(next.byte, next.is_hidden, out.calls);
  if (verdict == call_reader::verdict::broken) {
    is_at_opening_ = false;
    give_up(held_.size() - 1, out);
  } else if (verdict == call_reader::verdict::left) {
    give_up(0, out);
  } else if (verdict != call_reader::verdict::undecided) {
    held_.clear();
    spaces_.clear();
    is_at_opening_ = false;
    follows_markup_ = true;
    region_ = verdict == call_reader::verdict::finished ? region::content : region::calls;
  }
}

bool answer_parser::counts_here(meaning what) const {
  if (region_ == region::reasoning) {
    return what == meaning::close_reasoning;
  }
  return what == meaning::open_reasoning ? is_at_opening_ : what != meaning::close_reasoning;
}

void answer_parser::obey(meaning what) {
  if (what == meaning::begin_calls) {
    region_ = region::calls;
    calls_->begin();
    return;
  }
  held_.clear();
  region_ = what == meaning::open_reasoning ? region::reasoning : region::content;
  // Two runs of reasoning, or of content, must not grow together.
  const bool has_text = region_ == region::reasoning ? has_reasoning_ : has_content_;
  spaces_.assign(has_text ? 1 : 0, '\n');
  is_at_opening_ = true;
  follows_markup_ = true;
}

void answer_parser::give_up(std::size_t text_symbols, answer_parts& out) {
  if (region_ == region::calls) {
    region_ = region::content;
  }
  for (std::size_t i = 0; i < text_symbols; ++i) {
    pass_on(held_[i], out);
  }
  const std::vector<symbol> rest(held_.begin() + text_symbols, held_.end());
  held_.clear();
  for (const symbol next : rest) {
    read(next, out);
  }
}

void answer_parser::pass_on(symbol next, answer_parts& out) {
  if (next.is_hidden) {
    return;
  }
  if (is_white_space(next.byte)) {
    spaces_ += next.byte;
    return;
  }
  std::string& text = is_reasoning() ? out.reasoning : out.content;
  const bool had_text = std::exchange(is_reasoning() ? has_reasoning_ : has_content_, true);
  if (had_text || !(follows_markup_ || is_reasoning())) {
    text += spaces_;
  }
  text += next.byte;
  spaces_.clear();
  is_at_opening_ = false;
  follows_markup_ = false;
}

}  // namespace troupe
