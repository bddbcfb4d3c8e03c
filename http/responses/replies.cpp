#include "http/responses/replies.hpp"

#include <fmt/core.h>

#include <ctime>

#include "http/error_reply.hpp"
#include "http/field.hpp"
#include "http/openai/replies.hpp"
#include "http/translation/itemized_answer.hpp"
#include "http/translation/message_list.hpp"
#include "http/translation/typed_event.hpp"

namespace troupe {
namespace {

/// How the API spells a kind of item.
struct item_names {
  std::string_view id_prefix;
  std::string_view type;
  std::string_view delta_event;
  std::string_view done_event;
};

item_names names_of(const answer_item& item) {
  switch (item.kind) {
    case item_kind::reasoning:
      return {"rs", "reasoning", "response.reasoning_text.delta", "response.reasoning_text.done"};
    case item_kind::text:
      return {"msg", "message", "response.output_text.delta", "response.output_text.done"};
    case item_kind::call:
      break;
  }
  return {"fc", "function_call", "response.function_call_arguments.delta",
          "response.function_call_arguments.done"};
}

std::string_view status_of(const itemized_answer& answer) {
  if (answer.finish() == finish_reason::none) {
    return "in_progress";
  }
  return answer.finish() == finish_reason::length ? "incomplete" : "completed";
}

std::string_view status_of(const answer_item& item) {
  if (item.is_open) {
    return "in_progress";
  }
  return item.is_cut_off ? "incomplete" : "completed";
}

void write_part(json_writer& writer, const answer_item& item) {
  writer.begin_object().raw(item.kind == item_kind::text
                                ? R"("type":"output_text","annotations":[],"logprobs":[])"
                                : R"("type":"reasoning_text")");
  writer.key("text").text(item.text).end_object();
}

void write_usage(json_writer& writer, const token_usage& usage) {
  writer.key("usage").begin_object().key("input_tokens").integer(usage.prompt_tokens);
  writer.key("input_tokens_details").begin_object();
  writer.key("cached_tokens").integer(usage.cached_tokens);
  writer.key("cache_write_tokens").integer(0).end_object();
  writer.key("output_tokens").integer(usage.completion_tokens);
  writer.key("output_tokens_details").begin_object();
  writer.key("reasoning_tokens").integer(usage.reasoning_tokens).end_object();
  writer.key("total_tokens").integer(std::int64_t{usage.prompt_tokens} + usage.completion_tokens);
  writer.end_object();
}

/// A call that was cut off is left out, since no template could show it.
std::string messages_of(const itemized_answer& answer) {
  message_list messages;
  messages.add_message("assistant", {});
  for (const answer_item& item : answer.items()) {
    if (item.kind == item_kind::reasoning) {
      messages.add_reasoning(item.text);
    } else if (item.kind == item_kind::text) {
      messages.add_text("assistant", item.text);
    } else if (item.has_whole_arguments()) {
      messages.add_call(item.call_id, item.name, item.text);
    }
  }
  return messages.to_json();
}

/// Writes what whole responses and events share.
class response_layout {
public:
  explicit response_layout(response_options options) : options_(std::move(options)) {}

  std::string id_of(const answer_item& item) const {
    const std::string_view id = options_.id;
    return fmt::format("{}{}_{}", names_of(item).id_prefix, id.substr(id.find('_')), item.index);
  }

  void write_item(json_writer& writer, const answer_item& item) const {
    writer.begin_object().key("id").text(id_of(item)).key("type").text(names_of(item).type);
    writer.key("status").text(status_of(item));
    if (item.kind == item_kind::call) {
      writer.key("call_id").text(item.call_id).key("name").text(item.name);
      writer.key("arguments").text(item.text).end_object();
      return;
    }
    writer.raw(item.kind == item_kind::text ? R"("role":"assistant")" : R"("summary":[])");
    writer.key("content").begin_array();
    // An item that has just opened gets its part from an event.
    if (!item.is_open || !item.text.empty()) {
      write_part(writer, item);
    }
    writer.end_array().end_object();
  }

  std::string to_json(const itemized_answer& answer, const error_info* failure = nullptr) const {
    std::string out;
    json_writer writer(out);
    writer.begin_object().key("id").text(options_.id).key("object").text("response");
    writer.key("status").text(failure != nullptr ? "failed" : status_of(answer));
    writer.raw(options_.settings_json).key("output").begin_array();
    for (const answer_item& item : answer.items()) {
      write_item(writer, item);
    }
    writer.end_array().key("error");
    if (failure != nullptr) {
      // The API has no code for a timeout or a cancellation.
      writer.begin_object().key("code").text("server_error");
      writer.key("message").text(failure->message).end_object();
    } else {
      writer.null();
    }
    write_ending(writer, answer);
    writer.end_object();
    return out;
  }

  /// The finished response. It is in the store before the client can hear of its end.
  std::string conclude(const itemized_answer& answer) const {
    std::string response = to_json(answer);
    if (options_.store != nullptr) {
      std::string turn = options_.input_json;
      append_json_items(turn, messages_of(answer));
      options_.store->add(options_.stored_id, response, options_.previous, std::move(turn));
    }
    return response;
  }

private:
  static void write_ending(json_writer& writer, const itemized_answer& answer) {
    const bool is_cut_off = answer.finish() == finish_reason::length;
    writer.key("incomplete_details").raw(is_cut_off ? R"({"reason":"max_output_tokens"})" : "null");
    if (answer.finish() == finish_reason::none) {
      writer.key("usage").null();
      return;
    }
    if (!is_cut_off) {
      writer.key("completed_at").integer(std::time(nullptr));
    }
    write_usage(writer, answer.summary().usage);
    write_timings(writer, answer.summary().timings);
  }

  response_options options_;
};

class response_events final : public event_writer, private item_listener {
public:
  explicit response_events(response_options options) : layout_(std::move(options)) {}

  void begin(stream_accepted /*accepted*/) override {}

  void write(const choice_delta& delta, std::string& out) override {
    introduce(out);
    answer_.add(delta, *this, out);
    if (delta.summary) {
      write_response(fmt::format("response.{}", status_of(answer_)), layout_.conclude(answer_),
                     out);
    }
  }

  /// OpenAI's SDK raises only for an event with an `error`, while other clients wait for the
  /// failed response.
  void write_failure(const error_info& failure, std::string& out) override {
    introduce(out);
    const json_document reply(error_json(failure));
    const field cause = reply.root()["error"];
    json_writer writer = begin_event("error", out);
    writer.key("code").raw(cause["code"].to_json()).key("message").text(failure.message);
    writer.key("param").raw(cause["param"].to_json()).key("error").raw(cause.to_json());
    end_typed_event(out);
    write_response("response.failed", layout_.to_json(answer_, &failure), out);
  }

private:
  void opened(const answer_item& item, std::string& out) override {
    write_item("response.output_item.added", item, out);
    write_part_event("response.content_part.added", item, out);
  }

  void grew(const answer_item& item, std::string_view piece, std::string& out) override {
    json_writer writer = begin_text_event(names_of(item).delta_event, item, out);
    writer.key("delta").text(piece);
    end_typed_event(out);
  }

  void closed(const answer_item& item, std::string& out) override {
    json_writer writer = begin_text_event(names_of(item).done_event, item, out);
    if (item.kind == item_kind::call) {
      writer.key("name").text(item.name).key("arguments").text(item.text);
    } else {
      writer.key("text").text(item.text);
    }
    end_typed_event(out);
    write_part_event("response.content_part.done", item, out);
    write_item("response.output_item.done", item, out);
  }

  void introduce(std::string& out) {
    if (events_ == 0) {
      const std::string response = layout_.to_json(answer_);
      write_response("response.created", response, out);
      write_response("response.in_progress", response, out);
    }
  }

  void write_response(std::string_view type, std::string_view response, std::string& out) {
    begin_event(type, out).key("response").raw(response);
    end_typed_event(out);
  }

  void write_item(std::string_view type, const answer_item& item, std::string& out) {
    json_writer writer = begin_event(type, out);
    layout_.write_item(writer.key("output_index").integer(item.index).key("item"), item);
    end_typed_event(out);
  }

  void write_part_event(std::string_view type, const answer_item& item, std::string& out) {
    if (item.kind != item_kind::call) {
      json_writer writer = begin_event_within(type, item, out);
      write_part(writer.key("part"), item);
      end_typed_event(out);
    }
  }

  json_writer begin_event(std::string_view type, std::string& out) {
    json_writer writer = begin_typed_event(type, out);
    writer.key("sequence_number").integer(events_++);
    return writer;
  }

  json_writer begin_event_within(std::string_view type, const answer_item& item, std::string& out) {
    json_writer writer = begin_event(type, out);
    writer.key("item_id").text(layout_.id_of(item)).key("output_index").integer(item.index);
    if (item.kind != item_kind::call) {
      writer.key("content_index").integer(0);
    }
    return writer;
  }

  json_writer begin_text_event(std::string_view type, const answer_item& item, std::string& out) {
    json_writer writer = begin_event_within(type, item, out);
    if (item.kind == item_kind::text) {
      writer.raw(R"("logprobs":[])");
    }
    return writer;
  }

  response_layout layout_;
  itemized_answer answer_;
  int events_ = 0;
};

class response_collector final : public reply_collector {
public:
  explicit response_collector(response_options options) : layout_(std::move(options)) {}

  void begin(stream_accepted /*accepted*/) override {}
  void add(choice_delta delta) override { answer_.add(delta); }
  std::string to_json() const override { return layout_.conclude(answer_); }

private:
  response_layout layout_;
  itemized_answer answer_;
};

}  // namespace

std::shared_ptr<event_writer> make_response_events(response_options options) {
  return std::make_shared<response_events>(std::move(options));
}

std::shared_ptr<reply_collector> make_response_collector(response_options options) {
  return std::make_shared<response_collector>(std::move(options));
}

}  // namespace troupe
