#pragma once

// What the parts of the parser share: the position in the query, error messages and limits.

#include <string_view>

#include "base/status.h"
#include "promql/parser/lexer.h"
#include "promql/parser/parser.h"

namespace millrace::promql {

// How tightly a binary operator binds. Only the last groups from the right.
enum Precedence { kOrLevel, kAndLevel, kComparisonLevel, kSumLevel, kProductLevel, kPowerLevel };

Precedence PrecedenceOf(Operator op);

absl::Status ParseError(std::string_view query, uint32_t offset, std::string_view message);

class TokenStream {
 public:
  TokenStream(std::string_view query, const ParseOptions& options)
      : query_(query), options_(options), lexer_(query), next_(lexer_.Next()) {}

  const QueryFeatures& features() const { return options_.features; }
  const Token& next() const { return next_; }
  // The end of the last token that was taken.
  uint32_t end() const { return end_; }

  // Whether the next token is that symbol or keyword.
  bool At(std::string_view word) const { return next_.word == word; }
  bool AtNumber() const {
    return next_.kind == TokenKind::kNumber || next_.kind == TokenKind::kDuration;
  }
  std::optional<Operator> AtOperator() const;

  Token Take();
  bool Accept(std::string_view word);
  // Each consumes the expected token, or returns Unexpected().
  absl::Status Expect(std::string_view word, std::string_view context = {},
                      std::string_view expected = {});
  absl::StatusOr<ExprPtr> TakeNumber(std::string_view context = {}, std::string_view expected = {});

  absl::Status Fail(uint32_t offset, std::string_view message) const {
    return ParseError(query_, offset, message);
  }
  // An error about the next token.
  absl::Status Unexpected(std::string_view context = {}, std::string_view expected = {}) const;

  // A node from `begin` to end(), unless the tree would pass a limit.
  absl::StatusOr<ExprPtr> NewNode(ExprKind kind, uint32_t begin,
                                  std::vector<ExprPtr> operands = {});
  absl::StatusOr<ExprPtr> NewNode(ExprKind kind, uint32_t begin, ExprPtr first,
                                  ExprPtr second = nullptr);

  // Calls `parse` one level deeper. The limit on depth bounds the parser's stack.
  template <typename Parse>
  absl::StatusOr<ExprPtr> Nested(Parse parse) {
    if (depth_ > options_.max_depth) return TooDeep();
    ++depth_;
    absl::StatusOr<ExprPtr> result = parse();
    --depth_;
    return result;
  }

 private:
  absl::Status TooDeep() const;

  const std::string_view query_;
  const ParseOptions& options_;
  QueryLexer lexer_;
  Token next_;
  uint32_t end_ = 0;
  size_t depth_ = 0;
  size_t nodes_ = 0;
};

}  // namespace millrace::promql
