#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "http/field.hpp"
#include "http/json_writer.hpp"

namespace troupe {

/// What a message says: texts, and images among them.
class message_content {
public:
  message_content() = default;
  explicit message_content(std::string text) : texts_{std::move(text)} {}

  /// A string, or the parts of any of the three APIs. Texts in a row get line breaks between them.
  static message_content read(const field& content, bool may_have_images);

  /// Goes on after a line break, if it ends with text.
  void add_text(std::string_view text);
  /// From a part of any of the three APIs.
  void add_image(const field& part);
  void prepend(std::string_view text) { texts_.front().insert(0, text); }

  /// Without the images.
  std::string text() const;

  /// As a string, or with images as the parts of OpenAI's chat.
  void write(json_writer& writer) const;

private:
  std::vector<std::string> texts_{1};  ///< One before each image, and one after the last.
  std::vector<std::string> urls_;
};

}  // namespace troupe
