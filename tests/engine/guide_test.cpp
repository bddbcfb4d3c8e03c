#include "engine/guide.hpp"

#include <fmt/core.h>

#include "base/error.hpp"
#include "engine/guide_builder.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/scratch_folder.hpp"
#include "text/grammar/grammar_cache.hpp"
#include "text/tokenizer.hpp"

namespace troupe::test {
namespace {

using tokens = std::vector<token_id>;

// The tokens before these are the bytes.
constexpr token_id bracket_and_x = 256;
constexpr token_id end = 257;
constexpr token_id pad = 258;
constexpr int vocabulary = 259;

tokenizer byte_tokenizer() {
  std::string entries = R"(">x": 256)";
  for (int byte = 0, stand_in = 256; byte < 256; ++byte) {
    const bool is_printable = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
    entries += fmt::format(R"(, "\u{:04x}": {})", is_printable ? byte : stand_in++, byte);
  }
  const std::string special = R"("special": true, "normalized": false, "single_word": false,
                                 "lstrip": false, "rstrip": false)";
  const scratch_folder folder;
  return tokenizer::load(folder.write("tokenizer.json", fmt::format(R"({{
    "added_tokens": [{{"id": 257, "content": "<end>", {0}}}, {{"id": 258, "content": "<pad>", {0}}}],
    "pre_tokenizer": {{"type": "ByteLevel", "add_prefix_space": false, "use_regex": true}},
    "decoder": {{"type": "ByteLevel"}},
    "model": {{"type": "BPE", "merges": [], "vocab": {{{1}}}}}
  }})",
                                                                    special, entries)));
}

const served_model& byte_model() {
  static const served_model model = [] {
    const auto bytes = std::make_shared<tokenizer>(byte_tokenizer());
    return served_model{.vocabulary = vocabulary,
                        .tokenizer = bytes,
                        .grammars = std::make_shared<grammar_cache>(*bytes, vocabulary)};
  }();
  return model;
}

output_constraint schema(std::string source) {
  return {constraint_kind::json_schema, std::move(source), "field"};
}

output_constraint regex(std::string source) {
  return {constraint_kind::regex, std::move(source), "field"};
}

output_constraint tag(std::string source) {
  return {constraint_kind::structural_tag, std::move(source), "field"};
}

/// Each mask is also made by a guide that takes the sequence up from its tokens.
class answer {
public:
  explicit answer(const answer_rules& rules, const generation_request& request = {})
      : sequence_(sequence_for(rules, request)), guide_(byte_model(), sequence_) {}

  tokens allowed() {
    const auto mask = guide_.mask(sequence_);
    guide resumed(byte_model(), sequence_);
    REQUIRE(std::ranges::equal(mask, resumed.mask(sequence_)));
    tokens found;
    for (token_id token = 0; token < vocabulary; ++token) {
      found.insert(found.end(), mask.empty() || is_allowed(mask.data(), token) ? 1 : 0, token);
    }
    return found;
  }

  bool allows(token_id token) { return std::ranges::count(allowed(), token) > 0; }

  /// The text is first a draft, which has to give the same masks and leave no trace.
  bool writes(std::string_view text) {
    const tokens written = byte_model().tokenizer->encode(text);
    tokens drafted = sequence_.tokens;
    drafted.insert(drafted.end(), written.begin(), written.end());
    guide_.mask(sequence_);
    const auto ahead = guide_.masks_ahead(sequence_, drafted);
    for (std::size_t index = 0; index < written.size(); ++index) {
      const bool may = allows(written[index]);
      sequence_.tokens.push_back(written[index]);
      if (!may) {
        CHECK(ahead.size() <= index);
        return false;
      }
      guide fresh(byte_model(), sequence_);
      const auto mask = fresh.mask(sequence_);
      CHECK((index < ahead.size() ? std::ranges::equal(ahead[index], mask)
                                  : fresh.is_stuck() || index > ahead.size()));
    }
    return true;
  }

  bool is_stuck() const { return guide_.is_stuck(); }

private:
  static sequence_spec sequence_for(const answer_rules& rules, const generation_request& request) {
    sequence_spec sequence{.tokens = {'n'},
                           .prompt_length = 1,
                           .max_length = 100,
                           .end_tokens = {end},
                           .guide = common_guide(byte_model(), request)};
    apply_rules(byte_model(), request, rules, sequence);
    return sequence;
  }

  sequence_spec sequence_;
  guide guide_;
};

bool admits(const output_constraint& constraint, const std::string& text) {
  return answer({constraint}).writes(text + "<end>");
}

std::string refusal_of(const output_constraint& constraint) {
  try {
    byte_model().grammars->find(constraint);
  } catch (const error& failure) {
    return failure.info().param == "field" ? failure.what() : "(names no field)";
  }
  return "(not refused)";
}

TEST_CASE("an answer may end just where its grammar may") {
  answer digits({regex("[12]{1,2}")});
  CHECK(digits.allowed() == tokens{'1', '2'});
  CHECK(digits.writes("1"));
  CHECK(digits.allowed() == tokens{'1', '2', end});
  CHECK(digits.writes("2"));
  CHECK(digits.allowed() == tokens{end});
}

TEST_CASE("grammars come in EBNF and in Lark, and keep their letters") {
  for (const char* source : {R"(root ::= "fée" [0-9]+)", "start: \"fée\" /[0-9]+/"}) {
    CHECK(admits({constraint_kind::grammar, source}, "fée12"));
    CHECK(!admits({constraint_kind::grammar, source}, "fée"));
  }
}

TEST_CASE("only a structural tag spells special tokens, and may end with one") {
  CHECK(!answer({regex(".+")}).allows(pad));
  CHECK(!answer({regex(".+")}).allows(end));
  answer call({tag(R"({"format": {"type": "const_string", "value": "<pad>a<end>"}})")});
  CHECK(call.writes("<pad>a<end>"));
  const auto older = tag(R"({"triggers": ["<f"], "structures": [
    {"begin": "<f>", "schema": {"type": "object"}, "end": "</f>"}]})");
  CHECK(admits(older, R"(so <f>{"a": 1}</f>)"));
  CHECK(!admits(older, "so <f>1</f>"));
  CHECK(!admits(older, "<f>{" + std::string(21, ' ') + "}</f>"));
}

TEST_CASE("a schema admits what is valid and nothing else") {
  struct example {
    std::string source, valid, invalid;
  };
  const std::vector<example> examples{
      {R"({"type": "object"})", R"({"a": [1]})", "[]"},
      {R"({"type": "array"})", "[" + std::string(20, ' ') + "1]", "[" + std::string(21, ' ') + "]"},
      {R"({"maxLength": 2})", R"("éa")", "\"\t\""},
      {R"({"minimum": 3})", "4", "2"},
      {R"({"required": ["a"]})", R"({"a": 1})", "{}"},
      {R"({"type": "string", "enum": ["fée", 1]})", R"("fée")", "1"},
      {R"({"type": "string", "anyOf": [{"const": "a"}, {}]})", R"("b")", "1"},
      {R"({"format": "date", "pattern": "^2020-01-0[12]$"})", R"("2020-01-02")", R"("2020-01-03")"},
      {R"({"pattern": "^é.$"})", R"("éa")", R"("é"")"},
      {R"({"pattern": "^[^\\\\\"\\n]b$"})", R"("ab")", R"("\b")"},
      {R"({"minimum": 1e-7, "maximum": 1e-6})", "0.000001", "0"},
      {R"({"minimum": 16384.01, "maximum": 16384.01})", "16384.01", "16384.02"},
      {R"({"minimum": 2e10})", "30000000000", "0"},
      {R"({"prefixItems": [{"const": 1}], "minItems": 2})", "[1, 5]", "[1]"},
      {R"({"$ref": "#/a/b", "a": {"b": {"maximum": 1}}})", "1", "2"},
      {R"({"prefixItems": [{"properties": {"title": {"const": 1}}},
                           {"properties": {"title": {"const": 2}}}]})",
       R"([{"title": 1}, {"title": 2}])", R"([{"title": 1}, {"title": 1}])"},
      {R"({"oneOf": [{"$ref": "#/$defs/a"}, {"$ref": "#/$defs/b"}], "discriminator": {},
           "$defs": {"a": {"const": 1}, "b": {"const": 2}}})",
       "2", "3"},
  };
  for (const auto& [source, valid, invalid] : examples) {
    CAPTURE(source);
    CHECK(admits(schema(source), valid));
    CHECK(!admits(schema(source), invalid));
  }
}

TEST_CASE("what would not be enforced is refused by name") {
  const std::vector<std::pair<output_constraint, std::string>> cases{
      {schema(R"({"properties": {"a": {"not": {}}}})"), "'#/properties/a', 'not'"},
      {schema(R"({"items": {"uniqueItems": true}})"), "'#/items', 'uniqueItems'"},
      {schema(R"({"anyOf": []})"), "'anyOf' must hold"},
      {schema(R"({"format": 3})"), "'format' must be"},
      {schema(R"({"allOf": [{}, {}]})"), "'allOf'"},
      {schema(R"({"anyOf": [{}], "minimum": 1})"), "'minimum' is not supported beside 'anyOf'"},
      {schema(R"({"oneOf": [{"type": "number"}, {"type": "integer"}]})"), "'oneOf'"},
      {schema(R"({"type": "number", "multipleOf": 0.5})"), "multipleOf"},
      {schema(R"({"pattern": "a+", "maxLength": 3})"), "maxLength"},
      {schema(R"({"pattern": "^C:\\\\[a-z]$"})"), "needs a quote"},
      {schema(R"({"pattern": "\"a\""})"), "needs a quote"},
      {schema(R"({"pattern": "a\nb"})"), "needs a quote"},
      {schema(R"({"minimum": 1e-8, "maximum": 1e-7})"), "six decimals"},
      {schema(R"({"exclusiveMinimum": 0, "exclusiveMaximum": 1e-6})"), "six decimals"},
      {schema(R"({"maxLength": -1})"), "'maxLength' must not"},
      {schema(R"({"pattern": "(?!a)."})"), "Lookahead"},
      {schema(R"({"$ref": "#/$defs/lost"})"), "'#/$defs/lost'"},
      {schema(R"({"$ref": "other.json"})"), "'$ref'"},
      {schema(R"({"type": "thing"})"), "thing"},
      {schema("{"), "not valid JSON"},
      {schema(std::string(200, '[') + std::string(200, ']')), "128 levels"},
      {tag(R"({"format": {"type": "json_schema", "json_schema": {"if": {}}}})"), "'if'"},
      {tag(R"({"format": {"type": "thing"}})"), "thing"},
      {regex("(a"), "parenthesis"},
      {regex(R"(a\Z)"), "\\Z"},
      {regex(std::string(max_constraint_bytes + 1, 'a')), "the limit is 262144"},
      {{constraint_kind::grammar, "root ::= lost", "field"}, "lost"},
      {{constraint_kind::grammar, R"(root[max_tokens=2] ::= "a")", "field"}, "max_tokens"},
  };
  for (const auto& [constraint, part] : cases) {
    const std::string message = refusal_of(constraint);
    CAPTURE(message, part);
    CHECK(message.find(part) != std::string::npos);
  }
  CHECK(admits(regex(R"(^a\:$|^b$)"), "a:"));
}

TEST_CASE("the cache keeps the grammars that are held, and only so many others") {
  grammar_cache cache(*byte_model().tokenizer, vocabulary, {.kept_grammars = 1});
  const auto held = cache.find(regex("a"));
  const std::weak_ptr old = cache.find(regex("b"));
  const std::weak_ptr recent = cache.find(regex("c"));
  cache.find(regex("d"));
  CHECK(old.expired());
  CHECK(!recent.expired());
  CHECK(cache.find(regex("a")) == held);
}

TEST_CASE("bad words, allowed tokens and min_tokens all apply") {
  answer limited(
      {},
      {.min_tokens = 2, .allowed_token_ids = {'a', 'n', 'o', 'x', end}, .bad_words = {"no", "x"}});
  // The prompt ends with the first letter of a bad word, which does not count.
  CHECK(limited.allowed() == tokens{'a', 'n', 'o'});
  CHECK(limited.writes("n"));
  CHECK(limited.allowed() == tokens{'a', 'n'});
  CHECK(limited.writes("a"));
  CHECK(limited.allowed() == tokens{'a', 'n', 'o', end});
}

TEST_CASE("a guide that allows nothing says so") {
  answer torn({regex("a")}, {.min_tokens = 2});
  CHECK(torn.writes("a"));
  CHECK(!torn.is_stuck());
  CHECK(torn.allowed().empty());
  CHECK(torn.is_stuck());
}

TEST_CASE("a guide that is past its time says so, and still makes the same mask") {
  served_model hurried = byte_model();
  hurried.grammars = std::make_shared<grammar_cache>(*hurried.tokenizer, vocabulary,
                                                     grammar_limits{.token_time = duration(0)});
  const sequence_spec sequence{.guide = {.is_constrained = true, .constraint = regex("a|b")}};
  guide late(hurried, sequence);
  guide usual(byte_model(), sequence);
  CHECK(std::ranges::equal(late.mask(sequence), usual.mask(sequence)));
  CHECK(late.is_too_slow());
  CHECK(!usual.is_too_slow());
}

TEST_CASE("a constraint applies once the reasoning has closed") {
  const answer_rules rules{regex("<?y"), "<t>", "</t>"};
  CHECK(answer(rules).writes("<y<end>"));
  answer thought(rules);
  CHECK(thought.allowed() == tokens{'<', 'y'});
  CHECK(thought.writes("<t"));
  CHECK(thought.allowed() == tokens{'>'});
  CHECK(thought.writes(">hm"));
  CHECK(!thought.allows(end));
  CHECK(thought.allows(bracket_and_x));
  CHECK(thought.writes("</t"));
  CHECK(!thought.allows(bracket_and_x));
  CHECK(thought.writes(">"));
  CHECK(thought.allowed() == tokens{'<', 'y'});
}

TEST_CASE("a budget forces what is left of the closing tokens") {
  answer opened({{}, "<t>", "</t>", true}, {.thinking_budget = 3, .bad_words = {"t"}});
  CHECK(opened.writes("a</"));
  CHECK(opened.allowed() == tokens{'t'});
  CHECK(opened.writes("t"));
  CHECK(opened.allowed() == tokens{'>'});
  CHECK(opened.writes(">free<end>"));

  answer unopened({{}, "<t>", "</t>"}, {.thinking_budget = 2, .thinking_end_tokens = {'!', '?'}});
  CHECK(unopened.writes("\n<t>ab"));
  CHECK(unopened.allowed() == tokens{'!'});

  CHECK(answer({{}, "<t>", "</t>", true}, {.thinking_budget = 0}).allowed() == tokens{'<'});
  CHECK(answer({{}, "<t>", "</t>"}, {.thinking_budget = 0}).writes("no <t>reasoning"));
  CHECK(answer({{}, "<t>", "</t>", true}, {.thinking_budget = 6}).writes("a</t>in time"));
}

}  // namespace
}  // namespace troupe::test
