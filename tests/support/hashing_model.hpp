#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <stdexcept>
#include <utility>
#include <vector>

#include "base/keyed_random.hpp"
#include "base/language_model.hpp"
#include "cache/token_window.hpp"
#include "tests/support/hashed_pages.hpp"

namespace troupe::test {

inline void expect(bool holds, const char* invariant) {
  if (!holds) {
    throw std::runtime_error(invariant);
  }
}

/// A "model" whose next token is a hash of the tokens that penalties read, and of how the KV that
/// it reaches through the block table differs from theirs. So any stale, shared or misplaced block
/// or token changes its answer. A step is done at once, but touches the KV only when it is
/// collected, which is the worst that a device may do. A caller that breaks the rules gets a
/// `runtime_error`.
class hashing_model : public language_model, public block_access {
public:
  /// The tokens that it chooses: the letters of `letter_model`.
  static constexpr token_id first_letter = 1;
  static constexpr int letters = 8;

  hashing_model(int blocks, int block_tokens)
      : block_tokens_(block_tokens), cells_(static_cast<std::size_t>(blocks) * block_tokens) {}

  void let_layers_slide(const page_table& table, const layer_groups& groups, int pages,
                        hashed_pages::part_test is_held) {
    pages_.emplace(table, groups, pages, block_tokens_, std::move(is_held));
  }

  /// What the model says after `tokens` when nothing goes wrong. For a letter that is masked, as
  /// the last of a bad word is, it takes the next.
  static std::vector<token_id> answer(std::vector<token_id> tokens, int count, std::uint64_t seed,
                                      const token_window& window = {},
                                      const std::vector<std::vector<token_id>>& bad_words = {}) {
    const auto prompt_tokens = std::ssize(tokens);
    for (int i = 0; i < count; ++i) {
      const int length = static_cast<int>(tokens.size());
      const int keep = window.is_set() ? std::min(window.keep, length) : 0;
      const int first_recent = window.is_set() ? std::max(keep, length - window.recent()) : 0;
      std::uint64_t hash = seed + prompt_tokens + window.dropped;
      for (int position = 0; position < length; ++position) {
        if (position < keep || position >= first_recent) {
          hash = mix_bits(hash + tokens[position]);
        }
      }
      tokens.push_back(letter_for(hash));
      const auto is_said = [&](const std::vector<token_id>& word) {
        return std::ssize(word) <= i + 1 && std::equal(word.rbegin(), word.rend(), tokens.rbegin());
      };
      while (std::ranges::any_of(bad_words, is_said)) {
        tokens.back() = next_letter(tokens.back());
      }
    }
    return {tokens.begin() + prompt_tokens, tokens.end()};
  }

  /// The `count` likeliest tokens after `tokens`, when nothing goes wrong.
  static sampled_token alternatives(const std::vector<token_id>& tokens, int prompt_length,
                                    int count) {
    std::uint64_t hash = prompt_length;
    for (const token_id token : tokens) {
      hash = mix_bits(hash + token);
    }
    return token_for(hash, count);
  }

  /// What the row with that cell makes of a given token. Its hidden state is one number.
  static sampled_token score(token_id given, std::uint64_t cell, bool has_readouts) {
    const auto number = static_cast<float>(mix_bits(cell + given) % 100'000);
    return {.token = given,
            .logprob = -number,
            .hidden_state = std::vector<float>(has_readouts ? 1 : 0, number)};
  }

  /// Like real KV, it depends on all that came before.
  static std::uint64_t cell_for(token_id token, std::uint64_t cell_before) {
    return mix_bits(cell_before + static_cast<unsigned>(token) + 1);
  }

  void submit(const batch& step) override {
    expect(open_steps() < max_open_steps, "too many steps are open");
    expect(step.round().rows > 0, "a step is empty");
    expect(!std::exchange(awaits_masks_, step.has_late_masks), "a step has not got its masks");
    std::vector<run_copy> runs;
    auto output = step.outputs.begin();
    for (const batch_run& run : step.runs) {
      const auto tokens = std::span(step.tokens).subspan(run.first_row, run.row_count);
      runs.push_back({{tokens.begin(), tokens.end()},
                      run.first_position,
                      {run.blocks.begin(), run.blocks.end()},
                      run.window});
      for (; output != step.outputs.end() && output->given_token != no_token &&
             output->row < run.first_row + run.row_count;
           ++output) {
        runs.back().given.push_back(
            {output->given_token, step.positions[output->row], output->params->readouts.any()});
      }
      const int end = run.first_row + run.row_count;
      for (const auto first = output; output != step.outputs.end() && output->row < end; ++output) {
        expect(first->row == end - 1 || first->row == run.first_row, "a draft follows a chunk");
        check_request(*output, step.positions[output->row], output != first);
        runs.back().outputs.push_back(
            {output->params->seed + output->prompt_length,
             {output->earlier_tokens.begin(), output->earlier_tokens.end()},
             output->params->top_logprobs,
             output - step.outputs.begin(),
             {},
             output->params->readouts.hidden_state});
      }
      expect(runs.back().outputs.empty() || output[-1].row == end - 1,
             "an output is not at the end of a run");
    }
    expect(output == step.outputs.end(), "an output has no run");
    const auto has_readouts = [](const sample_request& one) { return one.params->readouts.any(); };
    expect(std::ranges::count_if(step.outputs, has_readouts) <= max_step_readouts,
           "a step has too many readouts");
    open_.push_back({step.copies, std::move(runs)});
    if (pages_) {
      note_pages(pages_->translate(step), open_.back());
    }
  }

  void choose(const batch& step) override {
    expect(std::exchange(awaits_masks_, false), "no step awaits masks");
    for (run_copy& run : open_.back().runs) {
      for (output_copy& output : run.outputs) {
        const sample_request& request = step.outputs.at(output.index);
        expect(request.earlier_tokens.empty() ||
                   std::ranges::equal(request.earlier_tokens, output.earlier_tokens),
               "an output has changed since its step was submitted");
        output.mask.assign(request.mask.begin(), request.mask.end());
      }
    }
  }

  bool is_done() override {
    expect_whole_step();
    return true;
  }

  std::vector<sampled_token> collect() override {
    expect_whole_step();
    for (const auto& [from, to] : open_.front().copies) {
      std::ranges::copy(cells_of(from), cells_of(to).begin());
    }
    for (const block_copy pages : open_.front().page_copies) {
      pages_->copy(pages);
    }
    for (run_copy& run : open_.front().runs) {
      write(run);
    }
    std::vector<sampled_token> choices;
    last_choices_.clear();
    for (const run_copy& run : open_.front().runs) {
      for (const auto& [token, position, has_readouts] : run.given) {
        choices.push_back(
            score(last_choices_.emplace_back(token), cell(run, position), has_readouts));
      }
      for (const output_copy& output : run.outputs) {
        last_choices_.push_back(choices.emplace_back(choose(run, output)).token);
      }
    }
    open_.pop_front();
    return choices;
  }

  block_access& blocks() override { return *this; }
  std::size_t block_bytes() const override { return block_tokens_ * sizeof(std::uint64_t); }

  void read_block(block_id block, std::span<std::byte> into) override {
    std::memcpy(into.data(), cells_of(block).data(), block_bytes());
    if (pages_ && pages_->damage_of(block, cells_of(block)) != 0) {
      into.front() = ~into.front();
    }
  }

  void write_block(block_id block, std::span<const std::byte> from) override {
    std::memcpy(cells_of(block).data(), from.data(), block_bytes());
    if (pages_) {
      pages_->write(block, cells_of(block));
    }
  }

  /// As if another had taken its place.
  void forget_all() {
    std::ranges::fill(cells_, 1);
    if (pages_) {
      pages_->spoil();
    }
    open_.clear();
    last_choices_.clear();
    slots_.clear();
    awaits_masks_ = false;
  }

  bool is_named(block_id block) const {
    return std::ranges::any_of(open_, [&](const step_copy& step) {
      return std::ranges::any_of(step.runs, [&](const run_copy& run) {
        return std::ranges::count(run.blocks, block) > 0;
      });
    });
  }

  int open_steps() const { return static_cast<int>(open_.size()); }
  int resolved_tokens() const { return resolved_tokens_; }
  int masked_letters() const { return masked_letters_; }

private:
  struct output_copy {
    std::uint64_t key = 0;
    std::vector<token_id> earlier_tokens;
    int top_logprobs = -1;
    std::ptrdiff_t index = 0;  ///< Among its step's.
    std::vector<std::uint32_t> mask;
    bool has_hidden_state = false;  ///< It is the chosen letter.
  };

  struct given_copy {
    token_id token = 0;
    int position = 0;
    bool has_readouts = false;
  };

  struct run_copy {
    std::vector<token_id> tokens;
    int first_position = 0;
    std::vector<block_id> blocks;
    window_view window;
    std::vector<output_copy> outputs;
    std::vector<given_copy> given;
    hashed_pages::run_tables tables;
  };

  struct step_copy {
    std::vector<block_copy> copies;
    std::vector<run_copy> runs;
    std::vector<block_copy> page_copies;
  };

  struct slot_memory {
    std::uint64_t generation = 0;
    std::uint64_t seed = 0;
    int first_position = 0;  ///< Of its last run's outputs.
    int position = 0;
  };

  static token_id letter_for(std::uint64_t hash) {
    return first_letter + static_cast<token_id>(hash % letters);
  }

  static token_id next_letter(token_id letter) { return letter_for(letter - first_letter + 1); }

  token_id first_allowed(token_id letter, const std::vector<std::uint32_t>& mask) {
    for (int tried = 0; tried < letters; ++tried, letter = next_letter(letter)) {
      if (mask.empty() || is_allowed(mask.data(), letter)) {
        return letter;
      }
      ++masked_letters_;
    }
    return no_token;
  }

  void expect_whole_step() const {
    expect(!open_.empty(), "no step is open");
    expect(open_.size() > 1 || !awaits_masks_, "a step is awaited that has not got its masks");
  }

  static sampled_token token_for(std::uint64_t hash, int top_logprobs) {
    sampled_token chosen{.token = letter_for(hash)};
    for (int rank = 0; rank < std::min(top_logprobs, letters); ++rank) {
      const auto hundredths = static_cast<float>(mix_bits(hash + rank) % 100 + 100U * rank);
      chosen.top.push_back({letter_for(hash + rank), -hundredths / 100});
    }
    return chosen;
  }

  /// Within a generation, a backend may count on seeing one sequence grow token by token, but for
  /// the rows of a draft, which it may lose.
  void check_request(const sample_request& request, int position, bool is_of_draft) {
    expect(std::ssize(request.earlier_tokens) == position, "earlier tokens are missing");
    expect(request.generation > 0, "a generation is 0");
    slot_memory& last = slots_[request.slot];
    const int least = last.first_position + (last.position == last.first_position ? 1 : 0);
    const bool goes_on = request.generation == last.generation &&
                         request.params->seed == last.seed && position >= least &&
                         position <= last.position + 1;
    expect(goes_on || request.generation > last.generation, "a slot's generation is not new");
    last = {request.generation, request.params->seed, is_of_draft ? last.first_position : position,
            position};
  }

  static void note_pages(const batch& paged, step_copy& step) {
    step.page_copies = paged.copies;
    for (auto copy = step.runs.begin(); const batch_run& run : paged.runs) {
      copy++->tables = {{run.blocks.begin(), run.blocks.end()},
                        {run.origins.begin(), run.origins.end()}};
    }
  }

  void write(run_copy& run) {
    expect((run.window.offset - run.window.dropped) % window_alignment == 0,
           "a token has moved within attention's parts");
    int place = run.window.place(run.first_position);
    for (token_id& token : run.tokens) {
      if (token < 0) {
        expect(token > pending_token(static_cast<int>(last_choices_.size())) && token != no_token,
               "a pending token names no output");
        token = resolve_token(token, last_choices_.data());
        ++resolved_tokens_;
      }
      cell(run, place) = cell_for(token, place > 0 ? cell(run, place - 1) : 0);
      ++place;
    }
    if (pages_) {
      const int end = run.first_position + static_cast<int>(run.tokens.size());
      const std::uint64_t damage =
          pages_->attend(run.tables, run.blocks, run.window, run.first_position, end,
                         [this](block_id block) { return cells_of(block); });
      // From the first row with an output on, since the last may be a guess that is thrown away.
      for (int back = std::max<int>(1, std::ssize(run.outputs)); back > 0; --back) {
        cell(run, place - back) += damage;
      }
    }
  }

  sampled_token choose(const run_copy& run, const output_copy& output) {
    const window_view& window = run.window;
    const std::vector<token_id>& earlier = output.earlier_tokens;
    const int last = static_cast<int>(earlier.size());
    std::uint64_t hash = output.key + window.dropped;
    const auto see = [&](int position, int place, bool can_check) {
      const token_id token =
          position < last ? earlier[position] : run.tokens.at(last - run.first_position);
      const std::uint64_t before = place > 0 ? cell(run, place - 1) : 0;
      hash = mix_bits(hash + token + (can_check ? cell(run, place) - cell_for(token, before) : 0));
    };
    for (int position = 0; position < window.keep; ++position) {
      see(position, position, true);
    }
    // What came before a window's first recent token is gone, but the next one's check covers it.
    const int first = window.first_recent(last, 0) - window.offset;
    for (int position = first; position <= last; ++position) {
      see(position, window.place(position), position > first || !window.has_wrapped());
    }
    sampled_token chosen = token_for(hash, output.top_logprobs);
    chosen.token = first_allowed(chosen.token, output.mask);
    chosen.hidden_state.assign(output.has_hidden_state ? 1 : 0, static_cast<float>(chosen.token));
    return chosen;
  }

  std::span<std::uint64_t> cells_of(block_id block) {
    return std::span(cells_).subspan(static_cast<std::size_t>(block) * block_tokens_,
                                     block_tokens_);
  }

  std::uint64_t& cell(const run_copy& run, int position) {
    return cells_.at(run.blocks.at(position / block_tokens_) * block_tokens_ +
                     position % block_tokens_);
  }

  int block_tokens_;
  std::vector<std::uint64_t> cells_;
  std::optional<hashed_pages> pages_;
  std::deque<step_copy> open_;
  std::vector<token_id> last_choices_;
  std::map<int, slot_memory> slots_;
  int resolved_tokens_ = 0;
  int masked_letters_ = 0;
  bool awaits_masks_ = false;
};

}  // namespace troupe::test
