#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.hpp"

namespace troupe {

/// The tokens of words that have come before, for one thread. It takes about 1 MiB, and starts
/// afresh when it is full.
class word_cache {
public:
  /// Appends the word's tokens to `output`, by `encode()` if it does not know them. The word lies
  /// in `text` or in no part of it.
  template <class Encode>
  void append(std::string_view word, std::string_view text, std::vector<token_id>& output,
              Encode encode) {
    if (word.size() > longest_word_bytes) {
      encode();
      return;
    }
    const key wanted = key_of(word, text);
    entry* place = find(wanted, word);
    if (place != nullptr && place->name.size_bytes > 0) {
      for (const token_id token : tokens_of(*place)) {
        output.push_back(token);
      }
      return;
    }
    const std::size_t before = output.size();
    encode();
    if (place != nullptr) {
      add(*place, wanted, word, std::span(output).subspan(before));
    }
  }

private:
  static constexpr int index_bits = 15;
  static constexpr std::size_t longest_word_bytes = 128;
  /// Words that were made to collide then cost no more than others that are not cached.
  static constexpr int most_probes = 8;

  /// A short word is its own key. A longer one has a hash, and its bytes in `long_words_`.
  struct key {
    static constexpr std::size_t short_bytes = 16;

    std::uint64_t low = 0;
    std::uint64_t high = 0;
    std::uint32_t size_bytes = 0;  ///< 0 in an entry that is free.
  };

  struct entry {
    [[no_unique_address]] key name;
    std::uint16_t count = 0;
    std::uint16_t long_word = 0;
    std::array<token_id, 2> tokens{};  ///< With more, the first is their place in `long_runs_`.
  };

  /// Reading 16 bytes whatever the word's size spares a branch that is mostly mispredicted.
  static key key_of(std::string_view word, std::string_view text) {
    const auto size = static_cast<std::uint32_t>(word.size());
    if (size > key::short_bytes) {
      return {std::hash<std::string_view>{}(word), 0, size};
    }
    std::array<std::uint64_t, 2> bytes{};
    const std::size_t offset = reinterpret_cast<std::uintptr_t>(word.data()) -
                               reinterpret_cast<std::uintptr_t>(text.data());
    if (offset < text.size() && text.size() - offset >= sizeof bytes) {
      std::memcpy(bytes.data(), word.data(), sizeof bytes);
    } else {
      std::memcpy(bytes.data(), word.data(), size);
    }
    static constexpr char ones_then_zeros[2 * key::short_bytes + 1] =
        "\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF";
    std::array<std::uint64_t, 2> mask{};
    std::memcpy(mask.data(), ones_then_zeros + key::short_bytes - size, sizeof mask);
    return {bytes[0] & mask[0], bytes[1] & mask[1], size};
  }

  /// The word's entry, a free one, or null.
  entry* find(const key& wanted, std::string_view word) {
    const std::uint64_t hash = (wanted.low + wanted.size_bytes) * 0x9E37'79B9'7F4A'7C15 +
                               wanted.high * 0xC2B2'AE3D'27D4'EB4F;
    for (std::size_t probe = 0; probe < most_probes; ++probe) {
      entry& one = entries_[(hash >> (64 - index_bits)) + probe];
      const bool has_key = ((one.name.low ^ wanted.low) | (one.name.high ^ wanted.high) |
                            (one.name.size_bytes ^ wanted.size_bytes)) == 0;
      if (has_key ? word.size() <= key::short_bytes || long_words_[one.long_word] == word
                  : one.name.size_bytes == 0) {
        return &one;
      }
    }
    return nullptr;
  }

  std::span<const token_id> tokens_of(const entry& one) const {
    return {one.count <= one.tokens.size() ? one.tokens.data() : &long_runs_[one.tokens[0]],
            one.count};
  }

  void add(entry& place, const key& name, std::string_view word, std::span<const token_id> tokens);

  std::vector<entry> entries_ = std::vector<entry>((1 << index_bits) + most_probes);
  int used_entries_ = 0;
  std::vector<std::string> long_words_;
  std::vector<token_id> long_runs_;
};

/// Has as many caches as have been in use at once. Thread-safe.
class word_cache_pool {
public:
  std::unique_ptr<word_cache> take();
  void give_back(std::unique_ptr<word_cache> cache);

private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<word_cache>> idle_;
};

}  // namespace troupe
