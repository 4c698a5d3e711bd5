#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "promql/parser/ast.h"

namespace millrace::promql {

enum class TokenKind : uint8_t {
  kEnd,
  kError,
  kSymbol,      // An operator or punctuation.
  kKeyword,     // Of any letter case.
  kIdentifier,  //
  kMetricName,  // An identifier with a colon.
  kNumber,
  kDuration,
  kString,
};

struct Token {
  TokenKind kind = TokenKind::kEnd;
  TextRange position;
  std::string_view text;  // As written.
  // A symbol, or a keyword in lower case; else empty.
  std::string_view word;
  // A string without its quotes and escapes, or an error's message.
  std::string value;
};

// How an error message names the token, as in `identifier "foo"` or `<op:+>`.
std::string Describe(const Token& token);

std::optional<Aggregator> FindAggregator(std::string_view word);

// Splits a query into tokens. The query must outlive them.
class QueryLexer {
 public:
  explicit QueryLexer(std::string_view query) : query_(query) {}

  // Not to be called after kEnd or kError.
  Token Next();

 private:
  enum class Place : uint8_t { kOutside, kBraces, kBracketStart, kBrackets };

  char Peek(size_t ahead = 0) const {
    return at_ + ahead < query_.size() ? query_[at_ + ahead] : '\0';
  }
  bool Accept(std::string_view any_of);
  void AcceptRun(std::string_view any_of);
  void SkipSpaceAndComments();
  std::string QuotedCharacter(size_t offset) const;

  Token Emit(TokenKind kind, std::string_view word = {}) const;
  Token Symbol(size_t size);
  Token Fail(std::string message) const;

  Token AtEnd() const;
  Token InBraces();
  Token InBrackets();
  Token Punctuation();
  Token Word();
  Token NumberOrDuration();
  bool ScanNumber();
  bool ScanUnits();
  Token String();
  // Returns the error, if any.
  std::string ReadEscape(char quote, std::string& out);

  const std::string_view query_;
  size_t start_ = 0;
  size_t at_ = 0;
  Place place_ = Place::kOutside;
  int open_parens_ = 0;
  bool has_colon_ = false;
};

}  // namespace millrace::promql
