#include "engine/prompt_images.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/format_bytes.hpp"
#include "base/json.hpp"
#include "text/tokenizer.hpp"

namespace troupe {
namespace {

constexpr const char* param = "messages";

std::vector<std::string> take_urls(json& messages) {
  std::vector<std::string> urls;
  for (json& message : messages) {
    for (std::size_t part = 0; message["content"].is_array() && part < message["content"].size();
         ++part) {
      if (json& item = message["content"][part]; item.contains("image_url")) {
        urls.push_back(std::move(item["image_url"]["url"].get_ref<std::string&>()));
        item = {{"type", "image"}};
      }
    }
  }
  return urls;
}

/// Says which image an error of the reader is about.
template <class Call>
auto for_image(std::size_t index, const Call& call) {
  try {
    return call();
  } catch (const error& failure) {
    const bool is_its_fault = failure.info().kind == error_kind::invalid_input;
    throw error(failure.info().kind,
                fmt::format("image {}{} {}", index + 1, is_its_fault ? "" : ":", failure.what()),
                param);
  }
}

}  // namespace

bool may_have_images(const prompt& input) {
  const auto* chat = std::get_if<chat_prompt>(&input);
  return chat != nullptr && chat->messages_json.find(R"("image_url":)") != std::string::npos;
}

prompt_images::prompt_images(const served_model& model, const prompt& input, std::stop_token stop)
    : model_(model), input_(input), stop_(std::move(stop)) {
  if (!may_have_images(input)) {
    return;
  }
  const auto& chat = std::get<chat_prompt>(input);
  json messages = parse_json(chat.messages_json, param);
  if (const std::vector<std::string> urls = take_urls(messages); !urls.empty()) {
    open(urls);
    without_urls_ = chat_prompt{messages.dump(), chat.variables_json, chat.add_generation_prompt,
                                chat.continues_final_message, chat.tools};
  }
}

void prompt_images::open(const std::vector<std::string>& urls) {
  if (model_.images == nullptr) {
    throw error("this model is served without images; send only text", param);
  }
  if (const int most = model_.images->settings().most_images; std::ssize(urls) > most) {
    throw error(fmt::format("the messages have {} images, but the server's --limit-mm-per-prompt "
                            "allows {}",
                            urls.size(), most),
                param);
  }
  std::size_t total_bytes = 0;
  for (const std::string& url : urls) {
    opened_.push_back(for_image(opened_.size(), [&] { return model_.images->open(url, stop_); }));
    total_bytes += opened_.back().file.size();
    if (total_bytes > max_prompt_image_bytes) {
      throw error(fmt::format("the images have more than {} together; send smaller files",
                              format_bytes(max_prompt_image_bytes)),
                  param);
    }
  }
}

std::vector<token_id> prompt_images::expand(std::vector<token_id> tokens) {
  if (empty()) {
    return tokens;
  }
  const image_settings& settings = model_.images->settings();
  if (const auto places = std::ranges::count(tokens, settings.image_token);
      places != std::ssize(opened_)) {
    throw error(
        fmt::format("the messages have {} images, but their prompt has {} places for one; {}",
                    opened_.size(), places,
                    places > std::ssize(opened_)
                        ? "if a text spells out the token, send 'split_special_tokens'"
                        : "the chat template leaves out an image"),
        param);
  }
  std::vector<token_id> expanded;
  for (const token_id token : tokens) {
    if (token != settings.image_token) {
      expanded.push_back(token);
      continue;
    }
    const opened_image& image = opened_[placed_.size()];
    placed_image& placed = placed_.emplace_back();
    placed.has_grid_positions = settings.has_grid_positions;
    auto position = std::ssize(expanded);
    std::ranges::copy(model_.tokenizer->encode(image.text, {.add_special_tokens = false}),
                      std::back_inserter(expanded));
    for (const token_grid& grid : image.pieces) {
      position = std::find(expanded.begin() + position, expanded.end(), token) - expanded.begin();
      placed.pieces.push_back({static_cast<int>(position), grid});
      position += grid.tokens();
      if (position > std::ssize(expanded)) {
        throw error(error_kind::internal, "the tokenizer does not keep the image token whole");
      }
    }
  }
  return expanded;
}

void prompt_images::encode_into(std::vector<sequence_spec>& choices) {
  if (empty()) {
    return;
  }
  const std::string salt = choices.front().scope.owner + choices.front().scope.salt;
  std::vector<image_mark> marks;
  for (std::size_t index = 0; index < placed_.size(); ++index) {
    placed_[index].features =
        for_image(index, [&] { return model_.images->encode(opened_[index], salt, stop_); });
    marks.push_back({placed_[index].pieces.front().position, opened_[index].digest});
  }
  for (sequence_spec& choice : choices) {
    choice.images = placed_;
    choice.scope.images = marks;
    choice.split = split_choice::never;  // The prefill server would get only the tokens.
  }
}

}  // namespace troupe
