#include "gotemplate/printer.h"

#include <algorithm>

#include "base/text.h"
#include "base/text_scan.h"
#include "base/utf8.h"
#include "gotemplate/go_time.h"

namespace millrace::gotemplate {
namespace {

// As in Go. The second is for a width that is written out.
constexpr int kMaxWidth = 1'000'000;
constexpr int kMaxWrittenWidth = 10'000'000;
constexpr int kMaxPrintedDepth = 100;

// Reads the verbs of a format, and tracks which argument is next.
class VerbReader {
 public:
  VerbReader(std::string_view format, Arguments values) : rest_(format), values_(values) {}

  bool at_end() const { return rest_.empty(); }
  std::string_view TakeText() { return Take(rest_.find('%')); }

  // Reads from a percent sign on. Returns nullopt if the format ends before the letter.
  std::optional<Verb> TakeVerb(std::string& notes) {
    Take(1);
    has_bad_index_ = false;
    const std::string_view flags = Take(rest_.find_first_not_of("+-# 0"));
    const auto has = [flags](char flag) { return flags.find(flag) != flags.npos; };
    Verb verb = {'v', has('+'), has('-'), has('#'), has(' '), has('0')};
    // An index belongs right before a star or the letter.
    if (TakeIndex() && !rest_.empty())
      has_bad_index_ |= rest_[0] == '.' || (rest_[0] >= '0' && rest_[0] <= '9');
    if (rest_.starts_with('*')) {
      const std::optional<int> width = TakeStar();
      if (!width) notes += "%!(BADWIDTH)";
      verb.minus |= width.value_or(0) < 0;
      verb.width = std::abs(width.value_or(0));
    } else {
      verb.width = TakeDigits();
    }
    if (rest_.size() > 1 && rest_[0] == '.') {
      Take(1);
      TakeIndex();
      verb.precision = rest_.starts_with('*') ? TakeStar() : TakeDigits();
      if (verb.precision.value_or(-1) < 0) verb.precision.reset();
      if (!verb.precision) notes += "%!(BADPREC)";
    }
    TakeIndex();
    if (rest_.empty()) return std::nullopt;
    verb.letter = FirstRune(rest_).code;
    Take(FirstRune(rest_).size);
    if (verb.letter == 'v') {
      verb.names_fields = std::exchange(verb.plus, false);
      verb.is_source = std::exchange(verb.sharp, false);
    }
    return verb;
  }

  bool has_bad_index() const { return has_bad_index_; }
  // Null if none is left.
  const Value* TakeValue() { return next_ < values_.size() ? &values_[next_++] : nullptr; }
  Arguments unused() const { return has_index_ ? Arguments() : values_.subspan(next_); }

 private:
  std::string_view Take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  int TakeDigits() {
    const std::string_view digits = Take(rest_.find_first_not_of("0123456789"));
    if (digits.empty()) return 0;
    return std::min(ParseInt<int>(digits).value_or(kMaxWrittenWidth), kMaxWrittenWidth);
  }

  std::optional<int> TakeStar() {
    Take(1);
    const auto* integer = std::get_if<Integer>(TakeValue());
    if (integer == nullptr || integer->number > kMaxWidth || integer->number < -kMaxWidth)
      return std::nullopt;
    return static_cast<int>(integer->number);
  }

  // As in %[2]d. Returns whether there is one.
  bool TakeIndex() {
    if (!rest_.starts_with('[')) return false;
    has_index_ = true;
    const size_t end = may_have_bracket_ ? rest_.find(']') : rest_.npos;
    may_have_bracket_ = end != rest_.npos;
    const std::string_view index = Take(end == rest_.npos ? 1 : end + 1);
    const size_t number = ParseInt<size_t>(index.substr(1, index.size() - 2)).value_or(0);
    has_bad_index_ |= number == 0 || number > values_.size();
    if (!has_bad_index_) next_ = number - 1;
    return true;
  }

  std::string_view rest_;
  const Arguments values_;
  size_t next_ = 0;
  bool has_index_ = false;
  bool has_bad_index_ = false;
  bool may_have_bracket_ = true;  // Keeps a format of many `[` from taking quadratic time.
};

std::string MistakeOf(const Verb& verb) {
  std::string note = "%!";
  AppendUtf8(verb.letter, note);
  return note;
}

std::optional<std::string> FormatPlain(const Verb& verb, const Value& value) {
  if (const auto* integer = std::get_if<Integer>(&value))
    return FormatInteger(verb, integer->number);
  if (const auto* number = std::get_if<double>(&value)) return FormatFloat(verb, *number);
  if (const auto* text = std::get_if<std::string_view>(&value)) return FormatString(verb, *text);
  const auto* truth = std::get_if<bool>(&value);
  if (truth != nullptr && verb.letter == 't') return Pad(verb, *truth ? "true" : "false");
  if (verb.letter != 'v') return std::nullopt;
  if (truth != nullptr) return Pad(verb, *truth ? "true" : "false");
  return Pad(verb, OwnText(value).value_or("<nil>"));
}

}  // namespace

void Printer::Show(const Value& value) {
  if (const auto* text = std::get_if<std::string_view>(&value)) {
    out_ += *text;
  } else if (std::holds_alternative<Nil>(value)) {
    out_ += kNoValue;
  } else {
    Put({}, value, /*depth=*/1);
  }
}

void Printer::Print(Arguments values) {
  const auto is_text = [&](size_t i) {
    return std::holds_alternative<std::string_view>(values[i]);
  };
  for (size_t i = 0; i < values.size(); ++i) {
    if (i > 0 && !is_text(i - 1) && !is_text(i)) out_ += ' ';
    Put({}, values[i]);
  }
}

void Printer::PrintLine(Arguments values) {
  for (size_t i = 0; i < values.size(); ++i) {
    if (i > 0) out_ += ' ';
    Put({}, values[i]);
  }
  out_ += '\n';
}

void Printer::Format(std::string_view format, Arguments values) {
  VerbReader reader(format, values);
  for (out_ += reader.TakeText(); !reader.at_end() && !is_full(); out_ += reader.TakeText()) {
    const std::optional<Verb> verb = reader.TakeVerb(out_);
    if (!verb) {
      out_ += "%!(NOVERB)";
    } else if (verb->letter == '%') {
      out_ += '%';
    } else if (reader.has_bad_index()) {
      out_ += MistakeOf(*verb) + "(BADINDEX)";
    } else if (const Value* value = reader.TakeValue()) {
      Put(*verb, *value);
    } else {
      out_ += MistakeOf(*verb) + "(MISSING)";
    }
  }
  const Arguments unused = reader.unused();
  for (size_t i = 0; i < unused.size(); ++i) {
    out_ += i == 0 ? "%!(EXTRA " : ", ";
    if (!std::holds_alternative<Nil>(unused[i])) out_ += Cat(TypeName(unused[i]), "=");
    Put({}, unused[i]);
  }
  if (!unused.empty()) out_ += ')';
}

void Printer::Put(const Verb& verb, const Value& value, int depth) {
  if (is_full()) return;
  if (verb.letter == 'T') {
    Verb as_text = verb;
    as_text.letter = 's';
    out_ += FormatString(as_text, TypeName(value)).value_or("");
  } else if (const auto* samples = std::get_if<Samples>(&value)) {
    out_ += '[';
    for (size_t i = 0; i < samples->size(); ++i) {
      if (i > 0) out_ += ' ';
      Put(verb, (*samples)[i], depth + 1);
    }
    out_ += ']';
  } else if (LookUp(value, "") || std::holds_alternative<const Sample*>(value) ||
             std::holds_alternative<const Context*>(value)) {
    PutMembers(verb, value, depth);
  } else {
    PutPlain(verb, value);
  }
}

void Printer::PutPlain(const Verb& verb, const Value& value) {
  const std::optional<std::string> own = verb.is_source ? std::nullopt : OwnText(value);
  std::optional<std::string> text = own ? FormatString(verb, *own) : std::nullopt;
  if (!text) text = FormatPlain(verb, value);
  if (text) {
    out_ += *text;
    return;
  }
  out_ += Cat(MistakeOf(verb), "(", TypeName(value));
  Verb plain = verb;
  plain.letter = 'v';
  if (!std::holds_alternative<Nil>(value)) out_ += "=" + FormatPlain(plain, value).value_or("");
  out_ += ')';
}

void Printer::PutMembers(const Verb& verb, const Value& value, int depth) {
  if (depth > kMaxPrintedDepth) {
    out_ += "...";
    return;
  }
  const bool is_map = LookUp(value, "").has_value();
  if (depth == 0 && std::holds_alternative<const Sample*>(value)) out_ += '&';
  if (verb.is_source) out_ += TypeName(value);
  const bool has_brackets = is_map && !verb.is_source;
  out_ += has_brackets ? "map[" : "{";
  const char* separator = "";
  for (const auto& [name, member] : MembersOf(value)) {
    out_ += std::exchange(separator, verb.is_source ? ", " : " ");
    if (is_map || verb.names_fields || verb.is_source) {
      Put(is_map ? verb : Verb(), name);
      out_ += ':';
    }
    Put(verb, member, depth + 1);
  }
  out_ += has_brackets ? ']' : '}';
}

}  // namespace millrace::gotemplate
