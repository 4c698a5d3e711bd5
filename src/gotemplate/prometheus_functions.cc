// The functions that Prometheus adds to templates.

#include <arpa/inet.h>

#include <algorithm>
#include <cmath>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>

#include "base/text.h"
#include "base/utf8.h"
#include "gotemplate/functions.h"
#include "gotemplate/go_time.h"
#include "gotemplate/printer.h"
#include "gotemplate/workspace.h"
#include "model/letter_case.h"

namespace millrace::gotemplate {
namespace {

std::string FourDigits(double number) {
  std::string text;
  const Value argument = number;
  Printer(text, SIZE_MAX).Format("%.4g", {&argument, 1});
  return text;
}

// Divides by `base`, or multiplies a number below 1, until it fits a prefix.
std::string WithPrefix(double number, double base, std::string_view letters,
                       std::string_view suffix = "") {
  const bool is_small = std::abs(number) < 1;
  size_t used = 0;
  for (; std::isfinite(number) && number != 0 && used < letters.size(); ++used) {
    if (is_small ? std::abs(number) >= 1 : std::abs(number) < base) break;
    number = is_small ? number * base : number / base;
  }
  return Cat(FourDigits(number), used == 0 ? "" : Cat(letters.substr(used - 1, 1), suffix));
}

std::string Humanize(double number) {
  return WithPrefix(number, 1000, std::abs(number) < 1 ? "munpfazy" : "kMGTPEZY");
}

std::string Humanize1024(double number) {
  return WithPrefix(number, 1024, std::abs(number) < 1 ? "" : "kMGTPEZY", "i");
}

std::string HumanizePercentage(double ratio) { return FourDigits(ratio * 100) + "%"; }

// Out of range, it gives what Go does on x86.
int64_t TruncateToInteger(double number) {
  return std::abs(number) < 0x1p63 ? static_cast<int64_t>(number) : INT64_MIN;
}

std::string HumanizeDuration(double seconds) {
  if (!std::isfinite(seconds)) return FourDigits(seconds);
  if (std::abs(seconds) < 60) return Humanize(seconds) + "s";
  const int64_t whole = TruncateToInteger(std::abs(seconds));
  const int64_t parts[] = {whole / 86400, whole / 3600 % 24, whole / 60 % 60, whole % 60};
  std::string text;
  for (size_t i = 0; i < std::size(parts); ++i) {
    if (text.empty() && parts[i] == 0) continue;
    text += Cat(text.empty() ? "" : " ", parts[i], std::string_view("dhms").substr(i, 1));
  }
  return Cat(seconds < 0 ? "-" : "", text);
}

Result ToTime(const Invocation& call) {
  const double ns = call.number(0) * 1e9;
  if (!(std::abs(ns) < 0x1p63))
    return absl::InvalidArgumentError(Cat(FourDigits(call.number(0)), " is not a Unix time"));
  return Moment{absl::FromUnixMillis(static_cast<int64_t>(ns) / 1'000'000)};
}

Result HumanizeTimestamp(const Invocation& call) {
  if (!std::isfinite(call.number(0))) return call.workspace.Keep(FourDigits(call.number(0)));
  MR_ASSIGN(const Value time, ToTime(call));
  return call.workspace.Keep(MomentText(std::get<Moment>(time)));
}

Result ParseDuration(const Invocation& call) {
  const bool is_negative = call.text(0).starts_with('-');
  MR_ASSIGN(const int64_t ms, ParseDurationMs(call.text(0).substr(is_negative)));
  return static_cast<double>(is_negative ? -ms : ms) / 1000;
}

struct HostAndPort {
  std::string_view host;
  std::string_view port;
};

// Anything but host:port or [host]:port is all host.
HostAndPort SplitHostAndPort(std::string_view address) {
  const size_t colon = address.rfind(':');
  if (colon == address.npos) return {address};
  HostAndPort parts = {address.substr(0, colon), address.substr(colon + 1)};
  const bool has_brackets = parts.host.starts_with('[') && parts.host.ends_with(']');
  if (has_brackets) parts.host = parts.host.substr(1, parts.host.size() - 2);
  const bool is_valid = parts.host.find_first_of(has_brackets ? "[]" : "[]:") == address.npos &&
                        parts.port.find_first_of("[]") == address.npos;
  return is_valid ? parts : HostAndPort{address};
}

std::string StripPort(std::string_view address) {
  return std::string(SplitHostAndPort(address).host);
}

std::string StripDomain(std::string_view address) {
  const HostAndPort parts = SplitHostAndPort(address);
  std::string host(parts.host);
  in6_addr ip;
  if (inet_pton(AF_INET, host.c_str(), &ip) == 1 || inet_pton(AF_INET6, host.c_str(), &ip) == 1)
    return std::string(address);
  host = host.substr(0, host.find('.'));
  if (parts.port.empty()) return host;
  return Cat(host.find(':') != host.npos ? Cat("[", host, "]") : host, ":", parts.port);
}

template <int kTab>
std::string LinkTo(std::string_view query) {
  return Cat("/graph?g0.expr=", EscapeForQuery(query), "&g0.tab=", kTab);
}

Result PathPrefix(const Invocation& call) {
  const std::string_view url = call.workspace.context().external_url;
  const size_t scheme = url.find("://");
  std::string path;
  for (size_t i = url.find('/', scheme == url.npos ? 0 : scheme + 3); i < url.size(); ++i) {
    const std::string_view digits = url.substr(i + 1, 2);
    const bool is_escape =
        url[i] == '%' && digits.size() == 2 && std::ranges::all_of(digits, absl::ascii_isxdigit);
    path += is_escape ? absl::HexStringToBytes(ToAbsl(digits))[0] : url[i];
    if (is_escape) i += 2;
  }
  return call.workspace.Keep(std::move(path));
}

Result Match(const Invocation& call) {
  MR_ASSIGN(const RE2* regex, call.workspace.Regex(call.text(0), call.text(1)));
  return RE2::PartialMatch({call.text(1).data(), call.text(1).size()}, *regex);
}

Result ReplaceAll(const Invocation& call) {
  MR_ASSIGN(const RE2* regex, call.workspace.Regex(call.text(0), call.text(2)));
  const RegexReplacement replacement(*regex, call.text(1));
  const std::string_view text = call.text(2);
  std::string out;
  RegexGroups groups;
  size_t copied = 0;
  for (size_t from = 0; from <= text.size() && FindGroups(*regex, text, from, groups);) {
    const size_t start = groups[0].data() - text.data();
    const size_t end = start + groups[0].size();
    out += text.substr(copied, start - copied);
    // An empty match right after another match does not count.
    if (end > copied || from == 0) replacement.Append(groups, call.workspace.max_text_bytes(), out);
    MR_TRY(call.workspace.CheckTextSize(out.size()));
    MR_TRY(call.workspace.Step());
    copied = from = end;
    if (start == end) from += end < text.size() ? FirstRune(text.substr(end)).size : 1;
  }
  out += text.substr(copied);
  return call.workspace.Keep(std::move(out));
}

Result FirstSample(const Invocation& call) {
  if (call.samples(0).empty()) return absl::InvalidArgumentError("the query's result is empty");
  return call.samples(0)[0];
}

Result SortByLabel(const Invocation& call) {
  const Samples samples = call.samples(1);
  std::stable_sort(samples.begin(), samples.end(), [&](const Sample* a, const Sample* b) {
    return LabelValue(a->labels.view(), call.text(0)) < LabelValue(b->labels.view(), call.text(0));
  });
  return samples;
}

Result MakeArguments(const Invocation& call) {
  ArgumentMap map;
  for (const Value& value : call.arguments)
    map.entries.emplace(Cat("arg", map.entries.size()), value);
  return call.workspace.Keep(std::move(map));
}

template <std::string (*kChange)(std::string_view)>
Result OfText(const Invocation& call) {
  return call.workspace.Keep(kChange(call.text(0)));
}

template <std::string (*kFormat)(double)>
Result OfNumber(const Invocation& call) {
  return call.workspace.Keep(kFormat(call.number(0)));
}

constexpr Function kPrometheusFunctions[] = {
    {"query", "s", [](const Invocation& call) { return call.workspace.Query(call.text(0)); }},
    {"first", "v", FirstSample},
    {"label", "se",
     [](const Invocation& call) -> Result {
       return LabelValue(call.sample(1).labels.view(), call.text(0));
     }},
    {"value", "e", [](const Invocation& call) -> Result { return ValueOf(call.sample(0)); }},
    {"strvalue", "e",
     [](const Invocation& call) -> Result {
       return LabelValue(call.sample(0).labels.view(), "__value__");
     }},
    {"sortByLabel", "sv", SortByLabel},
    {"args", "*", MakeArguments},
    {"match", "ss", Match},
    {"reReplaceAll", "sss", ReplaceAll},
    {"safeHtml", "s", [](const Invocation& call) -> Result { return call.text(0); }},
    {"title", "s", OfText<ToTitleCase>},
    {"toUpper", "s", OfText<ToUpperCase>},
    {"toLower", "s", OfText<ToLowerCase>},
    {"stripPort", "s", OfText<StripPort>},
    {"stripDomain", "s", OfText<StripDomain>},
    {"graphLink", "s", OfText<LinkTo<0>>},
    {"tableLink", "s", OfText<LinkTo<1>>},
    {"urlQueryEscape", "s", OfText<EscapeForQuery>},
    {"humanize", "f", OfNumber<Humanize>},
    {"humanize1024", "f", OfNumber<Humanize1024>},
    {"humanizeDuration", "f", OfNumber<HumanizeDuration>},
    {"humanizePercentage", "f", OfNumber<HumanizePercentage>},
    {"humanizeTimestamp", "f", HumanizeTimestamp},
    {"toTime", "f", ToTime},
    {"toDuration", "f",
     [](const Invocation& call) -> Result {
       return Integer{TruncateToInteger(call.number(0) * 1e9), Integer::kDuration};
     }},
    {"parseDuration", "s", ParseDuration},
    {"now", "",
     [](const Invocation& call) -> Result {
       return static_cast<double>(call.workspace.context().time_ms) / 1000;
     }},
    {"pathPrefix", "", PathPrefix},
    {"externalURL", "",
     [](const Invocation& call) -> Result { return call.workspace.context().external_url; }},
};

}  // namespace

std::span<const Function> PrometheusFunctions() { return kPrometheusFunctions; }

}  // namespace millrace::gotemplate
