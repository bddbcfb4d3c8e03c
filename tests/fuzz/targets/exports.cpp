// An input chooses the server's type of KV and its template with a byte each. The rest is an
// export, whose checksums are mended first, or the description of one if it begins with a brace.

#include <algorithm>
#include <cstring>

#include "base/assert.hpp"
#include "engine/exports/format.hpp"
#include "engine/exports/reader.hpp"
#include "engine/exports/token_kv.hpp"
#include "engine/exports/writer.hpp"
#include "engine/sequence_builder.hpp"
#include "http/contexts/answers.hpp"
#include "tests/fuzz/harness/description.hpp"
#include "tests/fuzz/harness/sample_models.hpp"
#include "tests/fuzz/harness/target.hpp"

namespace troupe::fuzz {
namespace {

using namespace export_format;

/// The header's fields end with 11 words, which these count from their end.
enum header_word { turn_bytes_word = 5, tokens_word = 7, type_word = 8 };

word word_at(const std::string& bytes, std::size_t at) {
  word value = 0;
  if (at < bytes.size()) {
    bytes.copy(reinterpret_cast<char*>(&value), sizeof value, at);
  }
  return value;
}

std::string with_checksums_mended(std::string bytes, const kv_shape& shape) {
  const std::size_t header_end = opening_bytes + word_at(bytes, opening_bytes - sizeof(word));
  const auto field = [&](header_word place) -> std::size_t {
    return word_at(bytes, header_end - place * sizeof(word));
  };
  checksum sum = 0;
  std::size_t at = 0;
  const auto mend = [&](std::size_t size) {
    if (at + size + sizeof sum > bytes.size()) {
      return false;
    }
    sum = next_checksum(sum, std::string_view(bytes).substr(at, size));
    std::memcpy(&bytes[at + size], &sum, sizeof sum);
    at += size + sizeof sum;
    return true;
  };
  if (mend(header_end) && mend(field(tokens_word) * sizeof(word) + field(turn_bytes_word))) {
    const number_type type = number_types[field(type_word) % number_types.size()];
    while (mend(token_kv_bytes(shape, type))) {
    }
  }
  return bytes;
}

std::string exported(const served_model& model, const context_content& content, int kv_tokens,
                     export_writer::block_source read_block) {
  export_writer writer(model, content, kv_tokens, std::move(read_block));
  std::string bytes;
  while (!writer.done()) {
    bytes += writer.next_piece(1024);
  }
  TROUPE_ASSERT(bytes.size() == writer.size_bytes());
  return bytes;
}

/// A turn is described as [its tokens, its messages or null, its variables, whether it splits].
std::string write_export(const json& description) {
  const auto small = [](const json& value) {
    return static_cast<int>(std::clamp<std::int64_t>(integer_in(value), 0, 64));
  };
  const json& window = description.at("window");
  context_content content{
      .window = {small(window.at(0)), small(window.at(1)),
                 std::clamp<std::int64_t>(integer_in(window.at(2)), 0, token_window::max_dropped)}};
  for (const json& token : description.at("tokens")) {
    content.tokens.push_back(static_cast<token_id>(integer_in(token)));
  }
  for (const json& turn : description.at("turns")) {
    content.turns.push_back({small(turn.at(0)), turn.at(1).is_null() ? "" : turn[1].dump(),
                             turn.at(2).dump(), turn.at(3).get<bool>()});
  }
  served_model model = chat_models().front();
  model.kv.type = number_types[small(description.at("type")) % number_types.size()];
  return exported(model, content, small(description.at("kv_tokens")),
                  [](int, std::span<std::byte> into) { std::ranges::fill(into, std::byte{'<'}); });
}

/// Whatever is imported can be exported, and imported again.
void check_round_trip(const checked_export& found, const served_model& model) {
  const std::string again = exported(
      model, found.content, found.kv_tokens,
      [&](int index, std::span<std::byte> into) { found.fill_block(model.kv, index, into); });
  try {
    const checked_export same = check_export(again, model);
    TROUPE_ASSERT(same.content.tokens == found.content.tokens && same.kv_tokens == found.kv_tokens);
    TROUPE_ASSERT(same.content.window == found.content.window);
    TROUPE_ASSERT(found.type != model.kv.type ||
                  same.kv_sections.size() == found.kv_sections.size());
  } catch (const error& refusal) {
    throw error(error_kind::internal, refusal.what());
  }
}

void continue_context(const context_content& content, const served_model& model) {
  std::vector<prompt> prompts{"a", chat_prompt{R"([{"role":"user","content":"a"}])"}};
  if (!content.turns.empty()) {
    prompts.emplace_back(chat_prompt{"[]"});
  }
  for (const prompt& next : prompts) {
    const generation_request request{.prompts = {next}, .context = "imported", .appends = true};
    const encoded_request encoded =
        build_sequences(model, request, stream_id{1}, 1, {.content = content, .revision = 1});
    TROUPE_ASSERT(encoded.drafts.size() == 1 && !encoded.sequences.front().tokens.empty());
  }
}

void run_exports(std::string_view input) {
  const number_type type = number_types[take_choice(input, number_types.size())];
  served_model model = chat_models()[take_choice(input, chat_models().size())];
  model.kv.type = type;
  const std::string bytes = input.starts_with('{')
                                ? written_from(input, write_export)
                                : with_checksums_mended(std::string(input), model.kv);
  const checked_export found = check_export(bytes, model);
  check_round_trip(found, model);
  check_imported_turns(found.content.turns);
  continue_context(found.content, model);
}

constexpr auto descriptions = std::to_array<std::string_view>({
    R"({"type":0,"kv_tokens":2,"tokens":[0,70,1],"window":[0,0,0],"turns":[]})",
    R"({"type":1,"kv_tokens":5,"tokens":[0,5,6,7,8,9],"window":[2,6,77],"turns":[)"
    R"([6,[{"role":"user","content":"a"},{"role":"assistant","content":"b"}],{},false]]})",
    R"({"type":2,"kv_tokens":0,"tokens":[0,70,1],"window":[0,0,0],"turns":[)"
    R"([1,[{"role":"system","content":"é"}],{},false],[3,null,{"enable_thinking":true},true]]})",
    R"({"type":3,"kv_tokens":1,"tokens":[0,1],"window":[0,0,0],"turns":[[2,[)"
    R"({"role":"developer","content":"<s>"},{"role":"assistant","content":"","reasoning_content":)"
    R"("c","tool_calls":[{"id":"1","function":{"name":"f","arguments":{"x":[1]}}}]},)"
    R"({"role":"tool","content":"d","tool_call_id":"1"}],{"tools":[{"type":"function",)"
    R"("function":{"name":"f","parameters":{"type":"object"}}}]},true]]})",
    R"({"type":4,"kv_tokens":3,"tokens":[3,4,5],"window":[0,8,0],"turns":[)"
    R"([3,[{"role":"user","content":"a"}],{},false]]})",
});

std::vector<std::string> exports_seeds() {
  std::vector<std::string> inputs;
  for (std::size_t index = 0; index < descriptions.size(); ++index) {
    inputs.push_back(choices({index, index}).append(descriptions[index]));
    inputs.push_back(choices({index + 1, 0}) + written_from(descriptions[index], write_export));
  }
  return inputs;
}

}  // namespace

const target exports{"exports", run_exports, exports_seeds};

}  // namespace troupe::fuzz
