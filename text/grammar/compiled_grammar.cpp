#include "text/grammar/compiled_grammar.hpp"

#include <xgrammar/xgrammar.h>

#include <algorithm>
#include <cctype>
#include <utility>

#include "base/error.hpp"
#include "text/grammar/json_schema.hpp"

namespace troupe {
namespace {

/// XGrammar keeps whole grammars and single rules, so that similar schemas compile faster.
constexpr std::int64_t compiler_cache_bytes = std::int64_t{96} << 20;

/// The first part of a source that XGrammar has passed over on this thread.
thread_local std::string dropped_part;

bool is_harmless(std::string_view warning) {
  // An escaped punctuation mark stands for itself in every dialect.
  if (const std::size_t escape = warning.find('\\');
      warning.find("Escape sequence") != std::string_view::npos && escape + 1 < warning.size()) {
    return std::isalnum(static_cast<unsigned char>(warning[escape + 1])) == 0;
  }
  // Anchors in the middle are those of alternatives, and a match is always whole.
  return warning.find("in the middle") != std::string_view::npos;
}

/// Leaves out what XGrammar would have done about it.
std::string complaint_of(const std::string& warning) {
  if (warning.starts_with("oneOf")) {
    return "'oneOf' is not supported where its schemas may overlap; use 'anyOf'";
  }
  std::size_t end = warning.size();
  for (const char* remedy : {"; ignoring", "; matching", " and is ignored", ". The character"}) {
    end = std::min(end, warning.find(remedy));
  }
  return warning.substr(0, end);
}

xgrammar::Grammar parse(constraint_kind kind, const std::string& source,
                        const xgrammar::TokenizerInfo& vocabulary) {
  if (kind == constraint_kind::json_schema) {
    return xgrammar::Grammar::FromJSONSchema(enforceable_schema(source), true, std::nullopt,
                                             std::nullopt, true, max_json_whitespace);
  }
  if (kind == constraint_kind::regex) {
    return xgrammar::Grammar::FromRegex(source);
  }
  if (kind == constraint_kind::grammar) {
    return source.find("::=") != std::string::npos
               ? xgrammar::Grammar::FromEBNF(source)
               : xgrammar::Grammar::FromLark(source, vocabulary);
  }
  auto parsed =
      xgrammar::Grammar::FromStructuralTag(enforceable_structural_tag(source), vocabulary);
  if (const auto* failure = std::get_if<xgrammar::StructuralTagError>(&parsed)) {
    throw error(std::visit([](const auto& cause) { return std::string(cause.what()); }, *failure));
  }
  return std::get<xgrammar::Grammar>(std::move(parsed));
}

/// Mends the EBNF that XGrammar has written, for XGrammar to read.
std::string mended(std::string_view ebnf, bool holds_json) {
  // It lets a string of bounded length hold raw control characters, which JSON does not.
  constexpr std::string_view lax_character = R"([^\"\\\r\n])";
  constexpr std::string_view json_character = R"([^\"\\\0-\u001f])";
  std::string result;
  while (!ebnf.empty()) {
    if (holds_json && ebnf.starts_with(lax_character)) {
      result += json_character;
      ebnf.remove_prefix(lax_character.size());
    } else {
      // It writes two digits after this escape, but reads all that follow, as in "fée".
      const std::string_view piece = ebnf.substr(0, ebnf.front() == '\\' ? 2 : 1);
      result += piece == "\\x" ? "\\u00" : piece;
      ebnf.remove_prefix(piece.size());
    }
  }
  return result;
}

}  // namespace

grammar_compiler::grammar_compiler(const tokenizer& tokens, int vocabulary) {
  std::vector<std::string> texts;
  for (token_id token = 0; token < vocabulary; ++token) {
    texts.emplace_back(tokens.token_bytes(token));
    if (tokens.is_special(token)) {
      special_tokens_.push_back(token);
    }
  }
  // It is told of no end tokens, since each request has its own.
  vocabulary_ = std::make_shared<xgrammar::TokenizerInfo>(texts, xgrammar::VocabType::RAW,
                                                          vocabulary, std::vector<token_id>{});
  compiler_ =
      std::make_shared<xgrammar::GrammarCompiler>(*vocabulary_, 1, true, compiler_cache_bytes);
}

compiled_grammar grammar_compiler::compile(constraint_kind kind, const std::string& source) const {
  dropped_part.clear();
  const bool is_tag = kind == constraint_kind::structural_tag;
  const std::string ebnf = mended(parse(kind, source, *vocabulary_).ToString(),
                                  is_tag || kind == constraint_kind::json_schema);
  if (!dropped_part.empty()) {
    throw error(complaint_of(dropped_part));
  }
  // Under such a rule, a mask would depend on which masks were made before it.
  if (ebnf.find("[max_tokens=") != std::string::npos) {
    throw error("a rule with 'max_tokens' is not supported");
  }
  try {
    const auto tables =
        std::make_shared<const xgrammar::CompiledGrammar>(compiler_->CompileGrammar(ebnf));
    return {.tables = tables,
            .size_bytes = tables->MemorySizeBytes(),
            .spells_special_tokens = is_tag,
            .banned_tokens = is_tag ? std::vector<token_id>{} : special_tokens_};
  } catch (const std::exception&) {
    // Its cache keeps failures without counting them.
    compiler_->ClearCache();
    throw;
  }
}

grammar_matcher::grammar_matcher(const compiled_grammar& grammar)
    : grammar_(&grammar), matcher_(std::make_unique<xgrammar::GrammarMatcher>(*grammar.tables)) {}

grammar_matcher::grammar_matcher(grammar_matcher&& other) noexcept = default;
grammar_matcher& grammar_matcher::operator=(grammar_matcher&& other) noexcept = default;
grammar_matcher::~grammar_matcher() = default;

bool grammar_matcher::accept(token_id token) {
  return matcher_->AcceptToken(token);
}

bool grammar_matcher::accept_text(const std::string& text) {
  return matcher_->AcceptString(text);
}

void grammar_matcher::fill(std::span<std::uint32_t> mask) {
  std::int64_t words = std::ssize(mask);
  DLTensor tensor{.data = mask.data(),
                  .device = {kDLCPU, 0},
                  .ndim = 1,
                  .dtype = xgrammar::GetBitmaskDLType(),
                  .shape = &words};
  matcher_->FillNextTokenBitmask(&tensor);
  for (const token_id token : grammar_->banned_tokens) {
    mask[token / 32] &= ~(1U << (token % 32));
  }
}

bool grammar_matcher::is_complete() const {
  return matcher_->IsCompleted();
}

bool grammar_matcher::is_completed_by(token_id token) {
  if (!grammar_->spells_special_tokens || !accept(token)) {
    return false;
  }
  const bool completes = is_complete();
  roll_back(1);
  return completes;
}

void grammar_matcher::roll_back(int steps) {
  matcher_->Rollback(steps);
}

void grammar_matcher::reset() {
  matcher_->Reset();
}

}  // namespace troupe

// XGrammar calls these in place of writing to standard error.
// NOLINTBEGIN(readability-identifier-naming)
namespace xgrammar {

[[noreturn]] void LogFatalImpl(const std::string& /*file*/, int /*line*/,
                               const std::string& message) {
  throw troupe::error(message);
}

void LogMessageImpl(const std::string& /*file*/, int /*line*/, int /*level*/,
                    const std::string& message) {
  if (troupe::dropped_part.empty() && !troupe::is_harmless(message)) {
    troupe::dropped_part = message;
  }
}

}  // namespace xgrammar
// NOLINTEND(readability-identifier-naming)
