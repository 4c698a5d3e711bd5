#include "storage/transfer/local_times.h"

#include <algorithm>

#include <absl/strings/ascii.h>

#include "base/bytes.h"
#include "base/text.h"
#include "base/time_text.h"

namespace millrace::storage {
namespace {

std::string FormatLocalTime(Timestamp local) { return FormatTimeAs("%Y-%m-%d %H:%M:%S", local); }

}  // namespace

absl::StatusOr<absl::TimeZone> FindTimeZone(std::string_view name) {
  if (name.starts_with('+') || name.starts_with('-')) {
    if (const std::optional<int64_t> ms = ParseTimeAs("%Ez", name))
      return absl::FixedTimeZone(static_cast<int>(-*ms / kSecondMs));
  }
  // Abseil would also take the path of any file, and "localtime" for the server's own zone.
  const auto is_in_name = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("/_+-").find(c) != std::string_view::npos;
  };
  absl::TimeZone zone;
  if (!name.empty() && name.size() < 64 && absl::ascii_isupper(name.front()) &&
      std::ranges::all_of(name, is_in_name) && absl::LoadTimeZone(ToAbsl(name), &zone)) {
    return zone;
  }
  return absl::InvalidArgumentError(
      Cat(Quote(name),
          " is neither an offset such as +02:00, nor a zone in /usr/share/zoneinfo "
          "such as Europe/Berlin"));
}

void LocalTimes::Learn(Timestamp local) {
  const Timestamp last = std::exchange(last_learned_, local).value_or(local);
  steps_forward_ += static_cast<int>(local > last) - static_cast<int>(local < last);
}

void LocalTimes::FollowTable(Timestamp local, std::optional<Timestamp> change) {
  const bool stays_in_hour = change == table_.change;
  if (table_.passes > 0 && IsBehind(local, table_.last)) {
    is_table_sorted_ &= stays_in_hour && table_.passes == 1;
    ++table_.passes;
  }
  if (!stays_in_hour) table_ = {.change = change.value_or(kMinTime), .passes = 1};
  table_.last = local;
  has_plain_time_ |= !change;
}

absl::StatusOr<Timestamp> LocalTimes::ToUtc(Timestamp local, uint64_t series) {
  const absl::CivilSecond clock =
      absl::ToCivilSecond(absl::FromUnixMillis(local), absl::UTCTimeZone());
  const int64_t fraction = (local % kSecondMs + kSecondMs) % kSecondMs;
  const absl::TimeZone::TimeInfo info = zone_.At(clock);
  if (info.kind == absl::TimeZone::TimeInfo::SKIPPED) {
    return absl::OutOfRangeError(Cat("the time ", FormatLocalTime(local), " does not exist in ",
                                     zone_.name(), ", whose clocks skipped it"));
  }
  const auto to_ms = [&](absl::Time time) { return SaturatingAdd(ToUnixMillis(time), fraction); };
  if (info.kind == absl::TimeZone::TimeInfo::UNIQUE) {
    FollowTable(local, std::nullopt);
    return to_ms(info.pre);
  }

  const Timestamp change = absl::ToUnixMillis(info.trans);
  FollowTable(local, change);
  Passage& passage = series_[series];
  if (passage.change != change) {
    if (passage.passes == 1) unsettled_ = passage.last;
    passage = {.change = change, .passes = 1};
  } else if (!IsBehind(passage.last, local)) {
    ++passage.passes;
  }
  passage.last = local;
  if (is_table_sorted_ && has_plain_time_) passage.passes = std::max(passage.passes, table_.passes);
  if (passage.passes > 2) {
    return absl::InvalidArgumentError(
        Cat("the time ", FormatLocalTime(local), " comes twice in ", zone_.name(),
            ", and the order of the rows does not show which is meant; write it with its offset"));
  }
  return to_ms((passage.passes == 1) == (steps_forward_ >= 0) ? info.pre : info.post);
}

std::optional<std::string> LocalTimes::Doubt() const {
  std::optional<Timestamp> local = unsettled_;
  for (const auto& [series, passage] : series_) {
    if (passage.passes == 1) local = std::min(local.value_or(kMaxTime), passage.last);
  }
  if (!local) return std::nullopt;
  return Cat("the time ", FormatLocalTime(*local), " comes twice in ", zone_.name(),
             " but its series passes that hour only once, so it was read as the ",
             steps_forward_ >= 0 ? "earlier" : "later", " of the two");
}

}  // namespace millrace::storage
