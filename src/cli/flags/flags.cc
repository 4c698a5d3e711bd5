#include "cli/flags/flags.h"

#include <CLI/CLI.hpp>

#include "base/text_scan.h"
#include "cli/transfer/progress_bar.h"
#include "model/time.h"

namespace millrace::cli {
namespace {

absl::StatusOr<uint64_t> ParseCount(std::string_view text) {
  if (const std::optional<uint64_t> count = ParseInt<uint64_t>(text)) return *count;
  return absl::InvalidArgumentError(Cat(Quote(text), " is not a whole number"));
}

std::string FormatCount(uint64_t count) { return Cat(count); }

template <typename T, absl::StatusOr<T> (*kParse)(std::string_view)>
absl::StatusOr<T> Positive(std::string_view text) {
  MR_ASSIGN(const T value, kParse(text));
  if (value == 0) return absl::InvalidArgumentError("must be more than 0");
  return value;
}

// Bounded, so that a deadline in nanoseconds cannot overflow.
absl::StatusOr<int64_t> ParseTimeout(std::string_view text) {
  MR_ASSIGN(const int64_t ms, Positive<int64_t, ParseDurationMs>(text));
  if (ms > 365 * kDayMs) return absl::InvalidArgumentError("must be at most 1y");
  return ms;
}

// When a flag's value is missing, as after an unset shell variable, CLI11 takes the next argument
// instead. That argument may be --web.config.file, and the server would start without it.
std::string RefuseFlagAsValue(const std::string& value) {
  if (!value.starts_with("--")) return "";
  return Cat("has no value before ", Quote(value.substr(0, value.find('='))));
}

}  // namespace

constexpr ValueKind<int64_t> kAnyDuration = {"DURATION", ParseDurationMs, FormatDuration};
constexpr ValueKind<int64_t> kPositiveDuration = {"DURATION", Positive<int64_t, ParseDurationMs>,
                                                  FormatDuration};
constexpr ValueKind<int64_t> kTimeout = {"DURATION", ParseTimeout, FormatDuration};
constexpr ValueKind<uint64_t> kAnySize = {"SIZE", ParseBytes, FormatSize};
constexpr ValueKind<uint64_t> kPositiveSize = {"SIZE", Positive<uint64_t, ParseBytes>, FormatSize};
constexpr ValueKind<uint64_t> kAnyCount = {"N", ParseCount, FormatCount};
constexpr ValueKind<uint64_t> kPositiveCount = {"N", Positive<uint64_t, ParseCount>, FormatCount};

void FlagGroup::AddText(const char* flag, const char* kind, std::string& target, const char* help) {
  AddParsed(flag, kind, target, help, [&](const std::string& text) {
    target = text;
    return text.empty() ? absl::InvalidArgumentError("must not be empty") : absl::OkStatus();
  });
}

void FlagGroup::AddRepeated(const char* flag, const char* kind, const char* help,
                            const Store& add) {
  const CLI::callback_t take = [name = std::string(flag), add](const CLI::results_t& values) {
    for (const std::string& value : values) {
      const absl::Status status = add(value);
      if (!status.ok()) throw CLI::ValidationError(name, std::string(status.message()));
    }
    return true;
  };
  command_.add_option(flag, take, help)
      ->type_name(kind)
      ->check(RefuseFlagAsValue)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->group(heading_);
}

void FlagGroup::AddRepeated(const char* flag, const char* kind, std::vector<std::string>& target,
                            const char* help) {
  AddRepeated(flag, kind, help, [&target](const std::string& value) {
    target.push_back(value);
    return absl::OkStatus();
  });
}

void FlagGroup::AddList(const char* flag, const char* kind, std::vector<std::string>& target,
                        const char* help) {
  command_.add_option(flag, target, help)
      ->type_name(kind)
      ->check(RefuseFlagAsValue)
      ->delimiter(',')
      ->allow_extra_args(false)
      ->group(heading_);
}

void FlagGroup::AddSwitch(const char* flag, bool& target, const std::string& help) {
  command_.add_flag(flag, target, help)->group(heading_);
}

void FlagGroup::AddParsed(const char* flag, const std::string& kind, const std::string& initial,
                          const char* help, const Store& store) {
  const CLI::callback_t take = [name = std::string(flag), store](const CLI::results_t& values) {
    const absl::Status status = store(values.back());
    if (!status.ok()) throw CLI::ValidationError(name, std::string(status.message()));
    return true;
  };
  command_.add_option(flag, take, help)
      ->type_name(kind)
      ->check(RefuseFlagAsValue)
      ->default_str(initial)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast)
      ->group(heading_);
}

}  // namespace millrace::cli
