// The functions that Go's text/template predefines.

#include <compare>

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>

#include "base/text.h"
#include "base/utf8.h"
#include "gotemplate/functions.h"
#include "gotemplate/printer.h"
#include "gotemplate/workspace.h"
#include "promql/parser/go_text.h"

namespace millrace::gotemplate {
namespace {

// As in Go, an integer and a float do not compare.
absl::StatusOr<std::partial_ordering> Order(const Value& a, const Value& b) {
  if (a.index() != b.index()) {
    return absl::InvalidArgumentError(
        Cat("incompatible types for comparison: ", TypeName(a), " and ", TypeName(b)));
  }
  if (const auto* x = std::get_if<Integer>(&a)) return x->number <=> std::get<Integer>(b).number;
  if (const auto* x = std::get_if<double>(&a)) return *x <=> std::get<double>(b);
  if (const auto* x = std::get_if<std::string_view>(&a))
    return *x <=> std::get<std::string_view>(b);
  return absl::InvalidArgumentError(Cat("invalid type for comparison: ", TypeName(a)));
}

absl::StatusOr<bool> AreEqual(const Value& a, const Value& b) {
  if (std::holds_alternative<Nil>(a) || std::holds_alternative<Nil>(b))
    return a.index() == b.index();
  if (a.index() == b.index()) {
    if (const auto* x = std::get_if<bool>(&a)) return *x == std::get<bool>(b);
    if (const auto* x = std::get_if<Moment>(&a)) return x->time == std::get<Moment>(b).time;
    if (const auto* x = std::get_if<const Sample*>(&a)) return *x == std::get<const Sample*>(b);
  }
  MR_ASSIGN(const std::partial_ordering order, Order(a, b));
  return std::is_eq(order);
}

template <bool kWanted>
Result EqualsAny(const Invocation& call) {
  for (const Value& other : call.arguments.subspan(1)) {
    MR_ASSIGN(const bool is_equal, AreEqual(call.arguments[0], other));
    if (is_equal) return kWanted;
  }
  return !kWanted;
}

// Go's `gt` is the opposite of `le`, so NaN is greater than everything.
template <bool kOrEqual, bool kWanted>
Result IsLess(const Invocation& call) {
  MR_ASSIGN(const std::partial_ordering order, Order(call.arguments[0], call.arguments[1]));
  return (kOrEqual ? std::is_lteq(order) : std::is_lt(order)) == kWanted;
}

// Of a string or a query's result.
std::optional<size_t> SequenceSize(const Value& value) {
  if (const auto* text = std::get_if<std::string_view>(&value)) return text->size();
  if (const auto* samples = std::get_if<Samples>(&value)) return samples->size();
  return std::nullopt;
}

absl::StatusOr<size_t> PositionBelow(size_t end, const Value& value) {
  const auto* integer = std::get_if<Integer>(&value);
  if (integer == nullptr) return WrongType("an integer", value);
  if (static_cast<uint64_t>(integer->number) < end) return static_cast<size_t>(integer->number);
  return absl::InvalidArgumentError(Cat("index out of range: ", integer->number));
}

Result Length(const Invocation& call) {
  const Value& value = call.arguments[0];
  if (const auto size = SequenceSize(value)) return Integer{static_cast<int64_t>(*size)};
  if (LookUp(value, "")) return Integer{std::ssize(MembersOf(value))};
  return WrongType("a string, a map or a query's result", value);
}

Result Index(const Invocation& call) {
  Value value = call.arguments[0];
  if (std::holds_alternative<Nil>(value)) return WrongType("a value with parts", value);
  for (const Value& key : call.arguments.subspan(1)) {
    if (const auto size = SequenceSize(value)) {
      MR_ASSIGN(const size_t at, PositionBelow(*size, key));
      const auto* text = std::get_if<std::string_view>(&value);
      value = text != nullptr ? Value(Integer{static_cast<uint8_t>((*text)[at]), Integer::kByte})
                              : Value(std::get<Samples>(value)[at]);
      continue;
    }
    const auto* name = std::get_if<std::string_view>(&key);
    if (name == nullptr) return WrongType("a string", key);
    const std::optional<Value> member = LookUp(value, *name);
    if (!member) return WrongType("a map", value);
    value = *member;
  }
  return value;
}

Result Slice(const Invocation& call) {
  const Value& value = call.arguments[0];
  const std::optional<size_t> size = SequenceSize(value);
  if (!size) return WrongType("a string or a query's result", value);
  const auto* text = std::get_if<std::string_view>(&value);
  if (call.arguments.size() > (text != nullptr ? 3U : 4U))
    return absl::InvalidArgumentError("too many indexes");
  size_t bounds[] = {0, *size, *size};
  for (size_t i = 1; i < call.arguments.size(); ++i) {
    MR_ASSIGN(bounds[i - 1], PositionBelow(*size + 1, call.arguments[i]));
  }
  if (!std::ranges::is_sorted(bounds)) return absl::InvalidArgumentError("the indexes decrease");
  const size_t count = bounds[1] - bounds[0];
  if (text != nullptr) return text->substr(bounds[0], count);
  return call.samples(0).subspan(bounds[0], count);
}

template <typename Print>
Result Printed(const Invocation& call, Print print) {
  std::string text;
  print(Printer(text, call.workspace.max_text_bytes()));
  return call.workspace.Keep(std::move(text));
}

std::string EscapeForHtml(std::string_view text) {
  return absl::StrReplaceAll(ToAbsl(text), {{"\"", "&#34;"},
                                            {"'", "&#39;"},
                                            {"&", "&amp;"},
                                            {"<", "&lt;"},
                                            {">", "&gt;"},
                                            {absl::string_view("\0", 1), "\uFFFD"}});
}

std::string EscapeForScript(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const Rune rune = FirstRune(text);
    const bool is_hidden =
        rune.code < ' ' || (rune.code >= 0x80 && !promql::IsPrintable(rune.code));
    if (is_hidden || std::string_view("<>&=").find(text[0]) != text.npos) {
      absl::StrAppendFormat(&out, "\\u%04X", static_cast<uint32_t>(rune.code));
    } else {
      if (rune.code == '\\' || rune.code == '\'' || rune.code == '"') out += '\\';
      out += text.substr(0, rune.size);
    }
    text.remove_prefix(rune.size);
  }
  return out;
}

template <std::string (*kEscape)(std::string_view)>
Result Escaped(const Invocation& call) {
  std::vector<Value> shown(call.arguments.begin(), call.arguments.end());
  for (Value& value : shown) {
    if (std::holds_alternative<Nil>(value)) value = kNoValue;
  }
  std::string text;
  Printer(text, call.workspace.max_text_bytes()).Print(shown);
  return call.workspace.Keep(kEscape(text));
}

Result LastArgument(const Invocation& call) { return call.arguments.back(); }

constexpr Function kBuiltinFunctions[] = {
    {"and", "a*", LastArgument, false},
    {"or", "a*", LastArgument, true},
    {"not", "a", [](const Invocation& call) -> Result { return !IsTrue(call.arguments[0]); }},
    {"eq", "aa*", EqualsAny<true>},
    {"ne", "aa", EqualsAny<false>},
    {"lt", "aa", IsLess<false, true>},
    {"le", "aa", IsLess<true, true>},
    {"gt", "aa", IsLess<true, false>},
    {"ge", "aa", IsLess<false, false>},
    {"len", "a", Length},
    {"index", "a*", Index},
    {"slice", "a*", Slice},
    {"html", "*", Escaped<EscapeForHtml>},
    {"js", "*", Escaped<EscapeForScript>},
    {"urlquery", "*", Escaped<EscapeForQuery>},
    {"print", "*",
     [](const Invocation& call) {
       return Printed(call, [&](Printer printer) { printer.Print(call.arguments); });
     }},
    {"println", "*",
     [](const Invocation& call) {
       return Printed(call, [&](Printer printer) { printer.PrintLine(call.arguments); });
     }},
    {"printf", "s*",
     [](const Invocation& call) {
       return Printed(
           call, [&](Printer printer) { printer.Format(call.text(0), call.arguments.subspan(1)); });
     }},
    // No value in an alert's template is a function.
    {"call", "a*",
     [](const Invocation& call) -> Result { return WrongType("a function", call.arguments[0]); }},
};

}  // namespace

std::span<const Function> BuiltinFunctions() { return kBuiltinFunctions; }

std::string EscapeForQuery(std::string_view text) {
  std::string out;
  for (const char c : text) {
    if (absl::ascii_isalnum(c) || std::string_view("-_.~ ").find(c) != text.npos) {
      out += c == ' ' ? '+' : c;
    } else {
      absl::StrAppendFormat(&out, "%%%02X", static_cast<uint8_t>(c));
    }
  }
  return out;
}

}  // namespace millrace::gotemplate
