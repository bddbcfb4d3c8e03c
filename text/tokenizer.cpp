#include "text/tokenizer.hpp"

#include <fmt/core.h>

#include <utility>

#include "base/error.hpp"
#include "base/file.hpp"
#include "text/tokenizer/byte_alphabet.hpp"
#include "text/tokenizer/json_definition.hpp"
#include "text/tokenizer/parts.hpp"
#include "text/tokenizer/shield.hpp"
#include "text/utf8.hpp"

namespace troupe {
namespace {

/// Keeps the positions in a word within 32 bits, after every step that can lengthen it.
constexpr std::size_t max_text_bytes = 32 << 20;

/// One call of `encode`. Each method is a stage that hands its plain text to the next.
class text_encoder {
public:
  text_encoder(const tokenizer_parts& parts, bool special_is_plain, std::vector<token_id>& output)
      : parts_(parts), special_is_plain_(special_is_plain), output_(output) {
    if (const auto* model = std::get_if<bpe_model>(&parts.definition.model)) {
      merger_.emplace(*model);
    }
  }

  text_encoder(const text_encoder&) = delete;
  text_encoder& operator=(const text_encoder&) = delete;
  ~text_encoder() { parts_.caches.give_back(std::move(cache_)); }

  void encode_raw(std::string_view text, bool begins_text) {
    parts_.before_normalizing.split(text, special_is_plain_, output_, [&](auto plain) {
      encode_normalized(parts_.definition.normalization.apply(plain),
                        begins_text && plain.data() == text.data());
    });
  }

private:
  void encode_normalized(std::string_view text, bool begins_text) {
    parts_.after_normalizing.split(text, special_is_plain_, output_, [&](auto plain) {
      encode_words(plain, begins_text && plain.data() == text.data());
    });
  }

  void encode_words(std::string_view text, bool begins_text) {
    const pre_tokenizer& splitting = parts_.definition.splitting;
    splitting.for_each_word(text, begins_text, [&](std::string_view word) {
      cache_->append(word, text, output_,
                     [&] { encode_word(splitting.spells_last() ? spell_bytes(word) : word); });
    });
  }

  void encode_word(std::string_view word) {
    if (merger_) {
      merger_->encode(word, output_);
    } else if (const auto* model = std::get_if<unigram_model>(&parts_.definition.model)) {
      model->encode(word, output_);
    } else {
      std::get<word_piece_model>(parts_.definition.model).encode(word, output_);
    }
  }

  const tokenizer_parts& parts_;
  bool special_is_plain_;
  std::vector<token_id>& output_;
  std::optional<bpe_encoder> merger_;
  std::unique_ptr<word_cache> cache_ = parts_.caches.take();
};

}  // namespace

tokenizer::tokenizer(tokenizer_definition definition)
    : parts_(std::make_shared<const tokenizer_parts>(std::move(definition))) {}

tokenizer tokenizer::load(const std::filesystem::path& tokenizer_json) {
  const auto text = read_text_file(tokenizer_json);
  try {
    return tokenizer(read_tokenizer_json(text));
  } catch (const error& failure) {
    throw error(
        fmt::format("cannot use {}: {}; Troupe needs an intact BPE, WordPiece or Unigram tokenizer",
                    tokenizer_json.string(), failure.what()));
  }
}

std::vector<token_id> tokenizer::encode(std::string_view text,
                                        const encode_options& options) const {
  if (text.size() > max_text_bytes) {
    throw error(fmt::format("a text of {} bytes is over the tokenizer's limit of {}; shorten it",
                            text.size(), max_text_bytes));
  }
  const auto& frame = parts_->definition.frame;
  const auto valid_text = to_valid_utf8(text);
  auto output = options.add_special_tokens ? frame.before : std::vector<token_id>();
  text_encoder encoder(*parts_, options.split_special_tokens || options.shielded, output);
  if (options.shielded) {
    // Only what stands verbatim counts here, so no normalizer can turn a message into a special
    // token that the shield did not see.
    parts_->special_verbatim.split(
        valid_text, options.split_special_tokens, output, [&](auto plain) {
          encoder.encode_raw(unshield(plain), plain.data() == valid_text.data());
        });
  } else {
    encoder.encode_raw(valid_text, true);
  }
  if (options.add_special_tokens) {
    output.insert(output.end(), frame.after.begin(), frame.after.end());
  }
  return output;
}

std::string tokenizer::decode(std::span<const token_id> tokens, bool skip_special_tokens) const {
  const auto& decoding = parts_->definition.decoding;
  std::string bytes;
  std::vector<std::string_view> spellings;
  for (const auto token : tokens) {
    if (skip_special_tokens && is_special(token)) {
      continue;
    }
    if (decoding.is_byte_level) {
      bytes += token_bytes(token);
    } else if (const auto spelling = parts_->spelling_of(token); !spelling.empty()) {
      spellings.push_back(spelling);
    }
  }
  return decoding.is_byte_level ? to_valid_utf8(bytes) : decoding.join(spellings);
}

std::string_view tokenizer::token_bytes(token_id token) const {
  return token >= 0 && token < size() ? parts_->bytes_by_id[token] : std::string_view();
}

bool tokenizer::is_special(token_id token) const {
  return token >= 0 && token < size() && parts_->special_by_id[token];
}

std::optional<token_id> tokenizer::find(std::string_view token) const {
  const auto& added = parts_->added_id_by_content;
  if (const auto entry = added.find(std::string(token)); entry != added.end()) {
    return entry->second;
  }
  return parts_->definition.tokens().find(token);
}

int tokenizer::size() const {
  return static_cast<int>(parts_->bytes_by_id.size());
}

std::string tokenizer::shield_special_tokens(std::string_view text) const {
  return shield(to_valid_utf8(text), parts_->special_verbatim);
}

}  // namespace troupe
