#pragma once

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "http/server/request_parser.h"

namespace millrace::http {

// The spare parsers of one I/O thread. A connection has a parser, and with it a body buffer, only
// while it receives a request.
class ParserPool {
 public:
  std::unique_ptr<RequestParser> Take() {
    if (spare_.empty()) return std::make_unique<RequestParser>();
    std::unique_ptr<RequestParser> parser = std::move(spare_.back());
    spare_.pop_back();
    return parser;
  }

  // `parser` may be null.
  void GiveBack(std::unique_ptr<RequestParser> parser) {
    if (parser == nullptr || spare_.size() == kMaxParsers ||
        parser->body().capacity() > kMaxBodyBytes) {
      return;
    }
    parser->Reset();
    spare_.push_back(std::move(parser));
  }

 private:
  static constexpr size_t kMaxParsers = 4;
  static constexpr size_t kMaxBodyBytes = 1 << 20;

  std::vector<std::unique_ptr<RequestParser>> spare_;
};

}  // namespace millrace::http
