#include "http/openai/message_content.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/excerpt.hpp"

namespace troupe {
namespace {

constexpr std::size_t max_parts = 10'000;

bool is_image(const field& part) {
  return !part.is_text() && part["type"].is_one_of(R"(["image_url", "input_image", "image"])");
}

const std::string& text_of_part(const field& part) {
  if (part.is_text()) {
    return part.text();
  }
  const field type = part["type"];
  const std::string& name = type.text();
  if (name == "text" || name == "input_text" || name == "output_text") {
    return part["text"].text();
  }
  if (name == "refusal") {
    return part["refusal"].text();
  }
  type.refuse(
      fmt::format("is '{}', which is not supported; send text, or images from a user or a "
                  "tool",
                  excerpt(name)));
}

std::string url_of_source(const field& source) {
  const field type = source.required()["type"];
  if (type.text() == "base64") {
    return "data:;base64," + source["data"].text();
  }
  if (type.text() != "url") {
    type.refuse("must be base64 or url");
  }
  return source["url"].text();
}

}  // namespace

message_content message_content::read(const field& content, bool may_have_images) {
  if (content.is_text()) {
    return message_content(content.text());
  }
  if (content && !content.is_array()) {
    content.refuse("must be a string or an array of parts");
  }
  message_content read;
  std::string_view separator;
  for (const field& part : content.items(max_parts)) {
    if (may_have_images && is_image(part)) {
      read.add_image(part);
      separator = "";
    } else {
      read.texts_.back().append(separator).append(text_of_part(part));
      separator = "\n";
    }
  }
  return read;
}

void message_content::add_text(std::string_view text) {
  std::string& last = texts_.back();
  last.append(last.empty() || text.empty() ? "" : "\n").append(text);
}

void message_content::add_image(const field& part) {
  if (part["type"].text() == "image") {
    urls_.push_back(url_of_source(part["source"]));
  } else {
    const field place = part["image_url"];
    urls_.push_back(place.required().is_text() ? place.text() : place["url"].text());
  }
  texts_.emplace_back();
}

std::string message_content::text() const {
  return fmt::format("{}", fmt::join(texts_, ""));
}

void message_content::write(json_writer& writer) const {
  if (urls_.empty()) {
    writer.text(texts_.front());
    return;
  }
  writer.begin_array();
  for (std::size_t index = 0; index < texts_.size(); ++index) {
    if (!texts_[index].empty()) {
      writer.begin_object().key("type").text("text").key("text").text(texts_[index]).end_object();
    }
    if (index < urls_.size()) {
      writer.begin_object().key("type").text("image_url").key("image_url").begin_object();
      writer.key("url").text(urls_[index]).end_object().end_object();
    }
  }
  writer.end_array();
}

}  // namespace troupe
