#include "engine/guide.hpp"

#include <algorithm>
#include <ctime>
#include <tuple>

#include "text/continuation.hpp"
#include "text/grammar/grammar_cache.hpp"
#include "text/tokenizer.hpp"

namespace troupe {
namespace {

void set_bit(std::span<std::uint32_t> mask, token_id token, bool value) {
  const std::uint32_t bit = 1U << (token % 32);
  mask[token / 32] = value ? mask[token / 32] | bit : mask[token / 32] & ~bit;
}

bool allows_none(std::span<const std::uint32_t> mask) {
  return !mask.empty() && std::ranges::count(mask, 0U) == std::ssize(mask);
}

/// Unlike the time of day, it does not run on while a busy machine keeps the thread waiting.
duration thread_time() {
  timespec spent{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &spent);
  return std::chrono::seconds(spent.tv_sec) + std::chrono::nanoseconds(spent.tv_nsec);
}

}  // namespace

guide::guide(const served_model& model, const sequence_spec& sequence)
    : model_(&model), reasoning_(sequence.guide.reasoning) {
  if (sequence.guide.is_constrained) {
    grammar_ = model.grammars->find(sequence.guide.constraint);
    matcher_.emplace(*grammar_);
  }
}

std::span<const std::uint32_t> guide::mask(const sequence_spec& sequence) {
  make_mask(sequence, std::span(sequence.tokens).subspan(sequence.prompt_length));
  is_stuck_ |= allows_none(mask_);
  return mask_;
}

std::span<const std::vector<std::uint32_t>> guide::masks_ahead(const sequence_spec& sequence,
                                                               std::span<const token_id> drafted) {
  auto before =
      std::tuple(std::move(mask_), reasoning_, has_left_grammar_, read_tokens_, is_too_slow_);
  masks_ahead_.clear();
  matcher_steps_ = 0;
  can_roll_back_ = true;
  for (std::size_t next = sequence.tokens.size(); next < drafted.size(); ++next) {
    const auto& last = masks_ahead_.empty() ? std::get<0>(before) : masks_ahead_.back();
    if (drafted[next] >= model_->vocabulary ||
        (!last.empty() && !is_allowed(last.data(), drafted[next]))) {
      break;
    }
    make_mask(sequence, drafted.first(next + 1).subspan(sequence.prompt_length));
    if (allows_none(mask_)) {
      break;
    }
    masks_ahead_.push_back(mask_);
  }
  std::tie(mask_, reasoning_, has_left_grammar_, read_tokens_, is_too_slow_) = std::move(before);
  if (matcher_ && can_roll_back_) {
    matcher_->roll_back(matcher_steps_);
  } else if (matcher_) {
    matcher_->reset();
    reasoning_ = reasoning_tracker(sequence.guide.reasoning);
    has_left_grammar_ = false;
    read_tokens_ = 0;
  }
  return masks_ahead_;
}

void guide::make_mask(const sequence_spec& sequence, std::span<const token_id> answer) {
  mask_ = sequence.guide.allowed;
  try {
    catch_up(answer);
    if (const auto forced = reasoning_.forced_token()) {
      mask_.assign(mask_words(model_->vocabulary), 0);
      set_bit(mask_, *forced, true);
      return;
    }
    if (matcher_) {
      apply_grammar(sequence);
    }
  } catch (const std::exception&) {
    // What XGrammar cannot follow ends one request, not the worker.
    mask_.assign(mask_words(model_->vocabulary), 0);
    can_roll_back_ = false;
  }
  ban_bad_words(sequence, answer);
  if (std::ssize(answer) < sequence.guide.min_tokens) {
    for (const token_id token : sequence.end_tokens) {
      ban(token);
    }
  }
}

bool guide::note_step(bool is_taken) {
  matcher_steps_ += is_taken ? 1 : 0;
  return is_taken;
}

void guide::catch_up(std::span<const token_id> answer) {
  while (read_tokens_ < answer.size()) {
    const token_id token = answer[read_tokens_++];
    const reasoning_phase was = reasoning_.phase();
    const std::string beyond =
        reasoning_.read(answer.first(read_tokens_), model_->tokenizer->token_bytes(token));
    if (!matcher_) {
      continue;
    }
    if (was == reasoning_phase::inside || was == reasoning_phase::closing) {
      has_left_grammar_ = !beyond.empty() && !note_step(matcher_->accept_text(beyond));
    } else if (reasoning_.phase() == was || reasoning_.phase() == reasoning_phase::after) {
      const duration start = thread_time();
      has_left_grammar_ = has_left_grammar_ || !note_step(matcher_->accept(token));
      check_time(start);
    } else {
      // What seemed to begin the answer has opened the reasoning.
      matcher_->reset();
      has_left_grammar_ = false;
      can_roll_back_ = false;
    }
  }
}

void guide::apply_grammar(const sequence_spec& sequence) {
  spell_out_mask();
  if (reasoning_.phase() == reasoning_phase::inside) {
    apply_grammar_to_reasoning(sequence);
    return;
  }
  grammar_mask_.assign(mask_.size(), 0);
  if (!has_left_grammar_) {
    const duration start = thread_time();
    matcher_->fill(grammar_mask_);
    check_time(start);
    for (const token_id token : sequence.end_tokens) {
      if (token < model_->vocabulary) {
        set_bit(grammar_mask_, token, matcher_->is_complete() || matcher_->is_completed_by(token));
      }
    }
  }
  if (reasoning_.phase() == reasoning_phase::before) {
    const std::string_view rest = reasoning_.rest_of_opening();
    if (const auto opening = encode_continuation(*model_->tokenizer, rest);
        !opening.empty() && opening.front() < model_->vocabulary) {
      set_bit(grammar_mask_, opening.front(), true);
    }
  }
  std::ranges::transform(mask_, grammar_mask_, mask_.begin(), std::bit_and());
}

/// Reasoning is free, but may neither do without the answer nor begin it unchecked.
void guide::apply_grammar_to_reasoning(const sequence_spec& sequence) {
  if (!matcher_->is_complete()) {
    for (const token_id token : sequence.end_tokens) {
      ban(token);
    }
  }
  for (const std::string_view rest : reasoning_.rests_of_closing()) {
    for (token_id token = 0; token < model_->vocabulary; ++token) {
      if (const std::string_view text = model_->tokenizer->token_bytes(token);
          text.size() > rest.size() && text.starts_with(rest)) {
        ban(token);
      }
    }
  }
}

void guide::ban_bad_words(const sequence_spec& sequence, std::span<const token_id> answer) {
  for (const std::span<const token_id> word : sequence.guide.bad_words) {
    if (const std::size_t begun = word.size() - 1;
        begun <= answer.size() && std::ranges::equal(answer.last(begun), word.first(begun))) {
      ban(word.back());
    }
  }
}

/// A checkpoint may name an end token that it cannot generate.
void guide::ban(token_id token) {
  spell_out_mask();
  if (token < model_->vocabulary) {
    set_bit(mask_, token, false);
  }
}

void guide::spell_out_mask() {
  if (mask_.empty()) {
    mask_.assign(mask_words(model_->vocabulary), ~0U);
    mask_.back() >>= 32 * mask_.size() - model_->vocabulary;
  }
}

void guide::check_time(duration start) {
  is_too_slow_ |= thread_time() - start >= model_->grammars->limits().token_time;
}

}  // namespace troupe
