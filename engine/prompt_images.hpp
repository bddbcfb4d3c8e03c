#pragma once

#include <cstddef>
#include <optional>
#include <stop_token>
#include <vector>

#include "engine/request.hpp"
#include "engine/sequence.hpp"
#include "engine/served_model.hpp"

namespace troupe {

/// Of all files of one prompt.
constexpr std::size_t max_prompt_image_bytes = std::size_t{64} << 20;

/// Cheap, and true of every prompt that has one.
bool may_have_images(const prompt& input);

/// The images of a prompt, in two steps, so that a request can be refused for its length before
/// any is encoded. All of it throws `error`.
class prompt_images {
public:
  /// Fetches them, and reads their headers. `input` has to outlive this.
  prompt_images(const served_model& model, const prompt& input, std::stop_token stop);

  bool empty() const { return opened_.empty(); }

  /// The prompt for the template, where an image is just a part of the type "image".
  const prompt& without_urls() const { return without_urls_ ? *without_urls_ : input_; }

  /// Gives each image all its tokens, in place of the one that the template has written.
  std::vector<token_id> expand(std::vector<token_id> tokens);

  /// For the choices that have the expanded tokens.
  void encode_into(std::vector<sequence_spec>& choices);

private:
  void open(const std::vector<std::string>& urls);

  const served_model& model_;
  const prompt& input_;
  std::stop_token stop_;
  std::optional<prompt> without_urls_;
  std::vector<opened_image> opened_;
  std::vector<placed_image> placed_;
};

}  // namespace troupe
