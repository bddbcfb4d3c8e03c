#pragma once

// All that Troupe uses of XGrammar, whose headers stay behind this one.

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "text/output_constraint.hpp"
#include "text/tokenizer.hpp"

// NOLINTBEGIN(readability-identifier-naming)
namespace xgrammar {
class CompiledGrammar;
class GrammarCompiler;
class GrammarMatcher;
class TokenizerInfo;
}  // namespace xgrammar
// NOLINTEND(readability-identifier-naming)

namespace troupe {

/// It never changes, so threads may share it.
struct compiled_grammar {
  std::shared_ptr<const xgrammar::CompiledGrammar> tables;
  std::size_t size_bytes = 0;
  /// Only a structural tag reads special tokens as their text. Any other grammar bans them, since
  /// an answer leaves that text out.
  bool spells_special_tokens = false;
  std::vector<token_id> banned_tokens;
};

/// Takes a tenth of a second to make for a real vocabulary. Threads may share it.
class grammar_compiler {
public:
  /// For the tokens below `vocabulary`.
  grammar_compiler(const tokenizer& tokens, int vocabulary);

  /// Throws if the source is invalid, or if a part of it would not be enforced.
  compiled_grammar compile(constraint_kind kind, const std::string& source) const;

private:
  std::vector<token_id> special_tokens_;
  std::shared_ptr<const xgrammar::TokenizerInfo> vocabulary_;
  std::shared_ptr<xgrammar::GrammarCompiler> compiler_;
};

/// Follows one text through a grammar, which has to outlive it.
class grammar_matcher {
public:
  explicit grammar_matcher(const compiled_grammar& grammar);
  grammar_matcher(grammar_matcher&& other) noexcept;
  grammar_matcher& operator=(grammar_matcher&& other) noexcept;
  ~grammar_matcher();

  // These two change nothing if they return false.
  bool accept(token_id token);
  bool accept_text(const std::string& text);

  /// Sets the bits of just those tokens that may come next.
  void fill(std::span<std::uint32_t> mask);

  /// Whether the text may end here.
  bool is_complete() const;
  /// Whether the text may end with a token that the grammar spells out.
  bool is_completed_by(token_id token);

  /// Takes back so many of the last tokens and texts that it has accepted.
  void roll_back(int steps);
  void reset();

private:
  const compiled_grammar* grammar_;
  std::unique_ptr<xgrammar::GrammarMatcher> matcher_;
};

}  // namespace troupe
