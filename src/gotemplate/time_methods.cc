// The methods of what toTime and toDuration return.

#include <functional>

#include "gotemplate/functions.h"
#include "gotemplate/go_time.h"
#include "gotemplate/workspace.h"

namespace millrace::gotemplate {
namespace {

constexpr int64_t kYearOneSeconds = -62'135'596'800;  // Go's zero time.

absl::CivilSecond CivilOf(const Invocation& call) {
  return absl::ToCivilSecond(call.moment(0).time, ZoneOf(call.moment(0)));
}

Result MovedTo(const Invocation& call, absl::Time time) {
  constexpr absl::Duration kFarthest = absl::Hours(int64_t{24} * 365 * 1'000'000);
  if (absl::AbsDuration(time - absl::UnixEpoch()) > kFarthest)
    return absl::InvalidArgumentError("the time is out of range");
  return Moment{time, call.moment(0).is_local};
}

Value AsDuration(absl::Duration duration) {
  return Integer{absl::ToInt64Nanoseconds(duration), Integer::kDuration};
}

Result AddDate(const Invocation& call) {
  for (size_t i = 1; i <= 3; ++i) {
    if (call.integer(i) != static_cast<int32_t>(call.integer(i)))
      return absl::InvalidArgumentError("the time is out of range");
  }
  const absl::TimeZone zone = ZoneOf(call.moment(0));
  const absl::CivilSecond from = CivilOf(call);
  const absl::CivilSecond to(from.year() + call.integer(1), from.month() + call.integer(2),
                             from.day() + call.integer(3), from.hour(), from.minute(),
                             from.second());
  return MovedTo(call, absl::FromCivil(to, zone) + zone.At(call.moment(0).time).subsecond);
}

// To a multiple of the second argument: towards zero, or to the nearest with halves away from it.
absl::Duration ToMultiple(const Invocation& call, absl::Duration duration, bool rounds) {
  const absl::Duration unit = absl::Nanoseconds(call.integer(1));
  if (unit <= absl::ZeroDuration()) return duration;
  const absl::Duration rest = duration % unit;
  if (!rounds || 2 * absl::AbsDuration(rest) < unit) return duration - rest;
  return duration - rest + (duration < absl::ZeroDuration() ? -unit : unit);
}

template <bool kRounds>
Result TimeToMultiple(const Invocation& call) {
  const absl::Time zero = absl::FromUnixSeconds(kYearOneSeconds);
  return MovedTo(call, zero + ToMultiple(call, call.moment(0).time - zero, kRounds));
}

template <bool kRounds>
Result DurationToMultiple(const Invocation& call) {
  return AsDuration(ToMultiple(call, absl::Nanoseconds(call.integer(0)), kRounds));
}

template <int64_t (*kConvert)(absl::Time)>
Result SinceEpoch(const Invocation& call) {
  return Integer{kConvert(call.moment(0).time), Integer::kInt64};
}

template <auto kField, Integer::Type kType = Integer::kInt>
Result CivilField(const Invocation& call) {
  return Integer{std::invoke(kField, CivilOf(call)), kType};
}

int YearDayOf(absl::CivilSecond civil) { return absl::GetYearDay(civil); }

int CompareTimes(const Invocation& call) {
  const absl::Time a = call.moment(0).time;
  const absl::Time b = call.moment(1).time;
  return a < b ? -1 : a > b ? 1 : 0;
}

template <int kOrder>
Result HasOrder(const Invocation& call) {
  return CompareTimes(call) == kOrder;
}

template <bool kIsLocal>
Result InZone(const Invocation& call) {
  return Moment{call.moment(0).time, kIsLocal};
}

template <int64_t kUnitNs>
Result FractionalUnits(const Invocation& call) {
  return DurationIn(kUnitNs, call.integer(0));
}

template <int64_t kUnitNs>
Result WholeUnits(const Invocation& call) {
  return Integer{call.integer(0) / kUnitNs, Integer::kInt64};
}

constexpr Function kTimeMethods[] = {
    {"Format", "ts",
     [](const Invocation& call) {
       return call.workspace.Keep(FormatMoment(call.moment(0), call.text(1)));
     }},
    {"Add", "ti",
     [](const Invocation& call) {
       return MovedTo(call, call.moment(0).time + absl::Nanoseconds(call.integer(1)));
     }},
    {"AddDate", "tiii", AddDate},
    {"Sub", "tt",
     [](const Invocation& call) -> Result {
       return AsDuration(call.moment(0).time - call.moment(1).time);
     }},
    {"Truncate", "ti", TimeToMultiple<false>},
    {"Round", "ti", TimeToMultiple<true>},
    {"Before", "tt", HasOrder<-1>},
    {"Equal", "tt", HasOrder<0>},
    {"After", "tt", HasOrder<1>},
    {"Compare", "tt", [](const Invocation& call) -> Result { return Integer{CompareTimes(call)}; }},
    {"IsZero", "t",
     [](const Invocation& call) -> Result {
       return call.moment(0).time == absl::FromUnixSeconds(kYearOneSeconds);
     }},
    {"UTC", "t", InZone<false>},
    {"Local", "t", InZone<true>},
    {"Unix", "t", SinceEpoch<absl::ToUnixSeconds>},
    {"UnixMilli", "t", SinceEpoch<absl::ToUnixMillis>},
    {"UnixMicro", "t", SinceEpoch<absl::ToUnixMicros>},
    {"UnixNano", "t", SinceEpoch<absl::ToUnixNanos>},
    {"Year", "t", CivilField<&absl::CivilSecond::year>},
    {"Month", "t", CivilField<&absl::CivilSecond::month, Integer::kMonth>},
    {"Day", "t", CivilField<&absl::CivilSecond::day>},
    {"Hour", "t", CivilField<&absl::CivilSecond::hour>},
    {"Minute", "t", CivilField<&absl::CivilSecond::minute>},
    {"Second", "t", CivilField<&absl::CivilSecond::second>},
    {"Weekday", "t", CivilField<WeekdayOf, Integer::kWeekday>},
    {"YearDay", "t", CivilField<YearDayOf>},
    {"Nanosecond", "t",
     [](const Invocation& call) -> Result {
       const absl::Duration part = absl::UTCTimeZone().At(call.moment(0).time).subsecond;
       return Integer{absl::ToInt64Nanoseconds(part)};
     }},
};

constexpr Function kDurationMethods[] = {
    {"Hours", "i", FractionalUnits<3600 * kSecondNs>},
    {"Minutes", "i", FractionalUnits<60 * kSecondNs>},
    {"Seconds", "i", FractionalUnits<kSecondNs>},
    {"Milliseconds", "i", WholeUnits<1'000'000>},
    {"Microseconds", "i", WholeUnits<1000>},
    {"Nanoseconds", "i", WholeUnits<1>},
    {"Truncate", "ii", DurationToMultiple<false>},
    {"Round", "ii", DurationToMultiple<true>},
    {"Abs", "i",
     [](const Invocation& call) -> Result {
       return AsDuration(absl::AbsDuration(absl::Nanoseconds(call.integer(0))));
     }},
};

}  // namespace

std::span<const Function> TimeMethods() { return kTimeMethods; }
std::span<const Function> DurationMethods() { return kDurationMethods; }

}  // namespace millrace::gotemplate
