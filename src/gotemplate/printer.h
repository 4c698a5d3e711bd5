#pragma once

#include <string>
#include <string_view>

#include "gotemplate/value.h"
#include "gotemplate/verbs.h"

namespace millrace::gotemplate {

// What an action prints for nil.
inline constexpr std::string_view kNoValue = "<no value>";

// Appends values to a string as Go's fmt package does, with its notes on mistakes, such as
// %!d(string=a). It stops soon after the string has outgrown `max_bytes`.
class Printer {
 public:
  Printer(std::string& out, size_t max_bytes) : out_(out), max_bytes_(max_bytes) {}

  // As an action does.
  void Show(const Value& value);

  void Print(Arguments values);
  void PrintLine(Arguments values);
  void Format(std::string_view format, Arguments values);

 private:
  bool is_full() const { return out_.size() > max_bytes_; }

  void Put(const Verb& verb, const Value& value, int depth = 0);
  void PutPlain(const Verb& verb, const Value& value);
  void PutMembers(const Verb& verb, const Value& value, int depth);

  std::string& out_;
  const size_t max_bytes_;
};

}  // namespace millrace::gotemplate
