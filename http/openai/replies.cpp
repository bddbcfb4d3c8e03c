#include "http/openai/replies.hpp"

#include "engine/score_planning.hpp"
#include "http/error_reply.hpp"
#include "http/openai/scores.hpp"
#include "http/openai/tools.hpp"
#include "http/openai/trace.hpp"
#include "text/answers/answer_parser.hpp"

namespace troupe {
namespace {

using stop_cause = decltype(choice_delta::stop_reason);

/// All of a choice in a whole reply, or one token of it in a chunk.
struct choice_view {
  int index = 0;
  bool is_first = false;  ///< Whether it opens the choice, and so has the role and the prompt.
  std::string_view text;
  std::span<const sampled_token> tokens;
  std::span<const int> text_offsets;
  finish_reason finish = finish_reason::none;
  const stop_cause& stop_reason;
  std::string_view reasoning;
  std::span<const tool_call_piece> calls;
  std::optional<double> cumulative_logprob;
  prompt_pieces pieces;
  std::span<const sampled_token> rows;  ///< The tokens, or without an answer the prompt's last row.
  double loss = no_loss;
};

}  // namespace

void write_usage(json_writer& writer, const token_usage& usage, bool is_final) {
  writer.key("usage").begin_object();
  writer.key("prompt_tokens").integer(usage.prompt_tokens);
  writer.key("completion_tokens").integer(usage.completion_tokens);
  writer.key("total_tokens").integer(std::int64_t{usage.prompt_tokens} + usage.completion_tokens);
  if (is_final) {
    writer.key("prompt_tokens_details").begin_object();
    writer.key("cached_tokens").integer(usage.cached_tokens).end_object();
  }
  if (usage.reasoning_tokens > 0 || usage.has_prediction) {
    writer.key("completion_tokens_details").begin_object();
    writer.key("reasoning_tokens").integer(usage.reasoning_tokens);
    if (usage.has_prediction) {
      writer.key("accepted_prediction_tokens").integer(usage.accepted_prediction_tokens);
      writer.key("rejected_prediction_tokens").integer(usage.rejected_prediction_tokens);
    }
    writer.end_object();
  }
  writer.end_object();
}

void write_timings(json_writer& writer, const stream_timings& timings) {
  const auto milliseconds = [](duration span) {
    return std::chrono::round<std::chrono::microseconds>(span).count() / 1000.0;
  };
  writer.key("timings").begin_object();
  writer.key("queue_ms").number(milliseconds(timings.queue));
  writer.key("first_token_ms").number(milliseconds(timings.first_token));
  writer.key("paused_ms").number(milliseconds(timings.paused));
  writer.key("total_ms").number(milliseconds(timings.total));
  writer.key("steps").integer(timings.steps);
  writer.key("preemptions").integer(timings.preemptions);
  writer.key("recomputed_tokens").integer(timings.recomputed_tokens);
  writer.key("draft_tokens").integer(timings.draft_tokens);
  writer.key("accepted_draft_tokens").integer(timings.accepted_draft_tokens);
  writer.end_object();
}

namespace {

void write_ending(json_writer& writer, const choice_view& choice) {
  if (choice.finish == finish_reason::none) {
    writer.raw(R"("finish_reason":null)");
    return;
  }
  const std::string_view unless_cut = choice.finish == finish_reason::stop ? "stop" : "tool_calls";
  writer.key("finish_reason").text(choice.finish == finish_reason::length ? "length" : unless_cut);
  if (choice.cumulative_logprob) {
    writer.key("cumulative_logprob").number(*choice.cumulative_logprob);
  }
  writer.key("stop_reason");
  if (const auto* text = std::get_if<std::string>(&choice.stop_reason)) {
    writer.text(*text);
  } else if (const auto* token = std::get_if<token_id>(&choice.stop_reason)) {
    writer.integer(*token);
  } else {
    writer.null();
  }
}

/// Writes what whole replies and chunks share.
class reply_layout {
public:
  reply_layout(reply_options options, bool streamed)
      : options_(std::move(options)), streamed_(streamed) {
    const std::string_view chat_object = streamed ? "chat.completion.chunk" : "chat.completion";
    json_writer writer(envelope_);
    writer.key("id").text(options_.id);
    writer.key("object").text(options_.is_chat ? chat_object : "text_completion");
    writer.key("created").integer(options_.created_unix_seconds);
    writer.key("model").text(options_.model_name);
  }

  const reply_options& options() const { return options_; }

  void keep_prompts(stream_accepted accepted) {
    if (options_.token_ids) {
      prompts_ = std::move(accepted.prompt_token_ids);
    }
  }

  /// Opens the object, and the array of its choices.
  void begin(json_writer& writer, bool is_first) const {
    writer.begin_object().raw(envelope_);
    if (options_.token_ids && options_.is_chat && is_first) {
      writer.key("prompt_token_ids").tokens(prompts_.front());
    }
    writer.key("choices").begin_array();
  }

  void write_choice(json_writer& writer, const choice_view& choice) const {
    writer.begin_object().key("index").integer(choice.index);
    write_text(writer, choice);
    write_logprobs(writer.key("logprobs"), choice);
    write_ending(writer, choice);
    if (options_.token_ids) {
      write_token_ids(writer, choice);
    }
    write_scores(writer, choice);
    writer.end_object();
  }

  /// A completion has them in each choice, and a chat once, beside its choices.
  void write_prompt(json_writer& writer, prompt_pieces pieces) const {
    if (options_.scores.prompt_logprobs && !pieces.empty()) {
      write_prompt_logprobs(writer, *options_.speller.tokenizer,
                            {pieces, *options_.scores.prompt_logprobs});
    }
  }

  void write_summary(json_writer& writer, const stream_summary& summary) const {
    if (options_.scores.loss) {
      write_loss(writer, summary.loss);
    }
    write_timings(writer, summary.timings);
    write_trace(writer, summary);
  }

private:
  void write_scores(json_writer& writer, const choice_view& choice) const {
    if (!options_.is_chat) {
      write_prompt(writer, choice.pieces);
    }
    write_readouts(writer, options_.scores.readouts, choice.pieces, choice.rows);
    if (options_.scores.loss && choice.finish != finish_reason::none) {
      write_loss(writer, choice.loss);
    }
  }

  void write_text(json_writer& writer, const choice_view& choice) const {
    if (!options_.is_chat) {
      writer.key("text").text(choice.text);
      return;
    }
    writer.key(streamed_ ? "delta" : "message").begin_object();
    if (choice.is_first) {
      writer.key("role").text("assistant");
    }
    if (choice.text.empty() && !choice.calls.empty()) {
      writer.key("content").null();
    } else {
      writer.key("content").text(choice.text);
    }
    if (!choice.reasoning.empty() && !options_.hides_reasoning) {
      writer.key("reasoning").text(choice.reasoning);
      writer.key("reasoning_content").text(choice.reasoning);
    }
    if (!choice.calls.empty()) {
      write_reply_calls(writer, choice.calls, streamed_);
    }
    writer.end_object();
  }

  void write_logprobs(json_writer& writer, const choice_view& choice) const {
    if (!options_.logprobs) {
      writer.null();
    } else if (options_.is_chat) {
      write_chat_logprobs(writer, options_.speller, choice.tokens);
    } else {
      const std::optional<int> alternatives = options_.scores.echoed_logprobs;
      write_completion_logprobs(
          writer, options_.speller,
          alternatives ? scored_prompt{choice.pieces, *alternatives} : scored_prompt{},
          choice.tokens, choice.text_offsets);
    }
  }

  void write_token_ids(json_writer& writer, const choice_view& choice) const {
    if (!options_.is_chat && choice.is_first) {
      writer.key("prompt_token_ids").tokens(prompts_.at(choice.index));
    }
    writer.key("token_ids").begin_array();
    for (const sampled_token& sampled : choice.tokens) {
      writer.integer(sampled.token);
    }
    writer.end_array();
  }

  reply_options options_;
  bool streamed_;
  std::string envelope_;  ///< The members that every chunk repeats.
  std::vector<std::vector<token_id>> prompts_;
};

class chunk_writer final : public event_writer {
public:
  explicit chunk_writer(reply_options options) : layout_(std::move(options), true) {}

  void begin(stream_accepted accepted) override {
    for (const std::vector<token_id>& prompt_tokens : accepted.prompt_token_ids) {
      usage_by_choice_.push_back({.prompt_tokens = static_cast<int>(prompt_tokens.size())});
    }
    layout_.keep_prompts(std::move(accepted));
  }

  void write(const choice_delta& delta, std::string& out) override {
    // Clients append each new index to a list, so a choice that is ahead opens those before it.
    // Holding its tokens back instead could use up the credit that the earlier ones need.
    for (; opened_ < delta.choice; ++opened_) {
      write_chunk({.index = opened_, .is_first = true, .stop_reason = {}}, nullptr, out);
    }
    const bool is_first = delta.choice == opened_;
    opened_ += is_first ? 1 : 0;
    const int tokens = delta.has_token() ? 1 : 0;
    usage_by_choice_.at(delta.choice).completion_tokens += tokens;

    const bool usage_follows = layout_.options().final_usage;
    write_chunk(
        {delta.choice, is_first, delta.text, std::span(&delta.token, tokens),
         std::span(&delta.text_offset, tokens), delta.finish, delta.stop_reason, delta.reasoning,
         delta.tool_calls, delta.cumulative_logprob, std::span(&delta.piece, delta.piece ? 1 : 0),
         std::span(&delta.token, 1), delta.loss},
        delta.summary && !usage_follows ? &*delta.summary : nullptr, out);
    if (delta.summary) {
      if (usage_follows) {
        write_usage_chunk(*delta.summary, out);
      }
      out += last_event;
    }
  }

  void write_failure(const error_info& failure, std::string& out) override {
    out.append("data: ").append(error_json(failure)).append("\n\n").append(last_event);
  }

private:
  static constexpr std::string_view last_event = "data: [DONE]\n\n";
  /// Enough for a plain chunk, so that it takes one allocation.
  static constexpr std::size_t usual_chunk_bytes = 384;

  void write_chunk(const choice_view& choice, const stream_summary* summary, std::string& out) {
    if (out.empty()) {
      out.reserve(usual_chunk_bytes);
    }
    json_writer writer(out.append("data: "));
    layout_.begin(writer, choice.is_first && choice.index == 0);
    layout_.write_choice(writer, choice);
    writer.end_array();
    if (layout_.options().is_chat && choice.index == 0) {
      layout_.write_prompt(writer, choice.pieces);
    }
    if (layout_.options().continuous_usage) {
      write_usage(writer, usage_by_choice_.at(choice.index), false);
    }
    if (summary != nullptr) {
      layout_.write_summary(writer, *summary);
    }
    writer.end_object();
    out += "\n\n";
  }

  void write_usage_chunk(const stream_summary& summary, std::string& out) {
    json_writer writer(out.append("data: "));
    layout_.begin(writer, false);
    writer.end_array();
    write_usage(writer, summary.usage, true);
    layout_.write_summary(writer, summary);
    writer.end_object();
    out += "\n\n";
  }

  reply_layout layout_;
  std::vector<token_usage> usage_by_choice_;
  int opened_ = 0;  ///< The choices below this index have had a chunk.
};

class choice_collector final : public reply_collector {
public:
  explicit choice_collector(reply_options options) : layout_(std::move(options), false) {}

  void begin(stream_accepted accepted) override {
    choices_.resize(accepted.prompt_token_ids.size());
    layout_.keep_prompts(std::move(accepted));
  }

  void add(choice_delta delta) override {
    whole_choice& choice = choices_.at(delta.choice);
    choice.answer.add(delta.reasoning, delta.text, delta.tool_calls);
    add_rows(delta, choice);
    choice.finish = delta.finish;
    choice.stop_reason = std::move(delta.stop_reason);
    choice.cumulative_logprob = delta.cumulative_logprob;
    if (delta.summary) {
      summary_ = *delta.summary;
    }
  }

  std::string to_json() const override {
    std::string out;
    json_writer writer(out);
    layout_.begin(writer, true);
    for (int index = 0; const whole_choice& choice : choices_) {
      const auto tokens = std::span(choice.rows).first(choice.text_offsets.size());
      layout_.write_choice(
          writer, {index++, true, choice.answer.content, tokens, choice.text_offsets, choice.finish,
                   choice.stop_reason, choice.answer.reasoning, choice.answer.calls,
                   choice.cumulative_logprob, choice.pieces, choice.rows, choice.loss});
    }
    writer.end_array();
    if (layout_.options().is_chat) {
      layout_.write_prompt(writer, choices_.front().pieces);
    }
    write_usage(writer, summary_.usage, true);
    layout_.write_summary(writer, summary_);
    writer.end_object();
    return out;
  }

private:
  struct whole_choice {
    answer_parts answer;
    std::vector<sampled_token> rows;
    std::vector<int> text_offsets;  ///< Of the rows that have a token.
    finish_reason finish = finish_reason::none;
    stop_cause stop_reason;
    std::optional<double> cumulative_logprob;
    std::vector<std::shared_ptr<const prompt_piece>> pieces;
    double loss = no_loss;
  };

  void add_rows(choice_delta& delta, whole_choice& choice) {
    const reply_options& options = layout_.options();
    // Only an answer without a limit gets this far.
    readout_numbers_ += readout_numbers(delta);
    if (readout_numbers_ > max_readout_numbers) {
      throw whole_reply_too_large(options.scores.readouts, readout_numbers_);
    }
    choice.loss = delta.loss;
    if (delta.piece) {
      choice.pieces.push_back(std::move(delta.piece));
    }
    if (delta.has_token() &&
        (options.logprobs || options.token_ids || options.scores.readouts.any())) {
      choice.text_offsets.push_back(delta.text_offset);
      choice.rows.push_back(std::move(delta.token));
    } else if (!delta.has_token() && delta.finish != finish_reason::none) {
      choice.rows.push_back(std::move(delta.token));
    }
  }

  reply_layout layout_;
  std::vector<whole_choice> choices_;
  stream_summary summary_;
  std::int64_t readout_numbers_ = 0;
};

}  // namespace

std::shared_ptr<event_writer> make_event_writer(reply_options options) {
  return std::make_shared<chunk_writer>(std::move(options));
}

std::shared_ptr<reply_collector> make_reply_collector(reply_options options) {
  return std::make_shared<choice_collector>(std::move(options));
}

}  // namespace troupe
