#include "formats/victoria/export_reply.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>

#include <fast_float/fast_float.h>
#include <simdjson.h>

#include "base/bytes.h"
#include "base/text.h"
#include "formats/text/line_reader.h"
#include "formats/victoria/exported_samples.h"

namespace millrace::formats {
namespace {

// Removes `opening`, a list's items and "]" from the end of `line`, and returns the items.
std::optional<std::string_view> TakeLastList(std::string_view& line, std::string_view opening) {
  if (!line.ends_with(']')) return std::nullopt;
  const auto* bracket = static_cast<const char*>(memrchr(line.data(), '[', line.size()));
  if (bracket == nullptr) return std::nullopt;
  const std::string_view items(bracket + 1, line.end() - 1);
  line = {line.data(), bracket + 1};
  if (!line.ends_with(opening)) return std::nullopt;
  line.remove_suffix(opening.size());
  return items;
}

// The number that eight characters spell, the first in the lowest byte. Negative if one is no
// digit.
int64_t ParseEightDigits(uint64_t text) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  uint64_t digits = text - '0' * kOnes;
  if (((digits | (digits + (0x7f - 9) * kOnes)) & 0x80 * kOnes) != 0) return -1;
  digits = (digits * 10 + (digits >> 8)) & 0x00ff00ff00ff00ff;
  digits = (digits * 100 + (digits >> 16)) & 0x0000ffff0000ffff;
  return static_cast<uint32_t>(digits * 10'000 + (digits >> 32));
}

// Each of these returns the end of what it read, or null. A "]" stands at `end`.
const char* ParseExportedItem(const char* at, const char* end, Timestamp& time) {
  // Times are most of the text, and from 2001 to 2286 they have 13 digits.
  if (end - at > 13 && at[13] == ',') {
    const int64_t high = ParseEightDigits(Load<uint64_t>(at) << 24 | 0x303030);
    const int64_t low = ParseEightDigits(Load<uint64_t>(at + 5));
    time = high * 100'000'000 + low;
    if ((high | low) >= 0) return at + 13;
  }
  constexpr ptrdiff_t kMaxDigits = 18;
  const char* const start = at;
  uint64_t number = 0;
  for (; *at >= '0' && *at <= '9'; ++at) number = number * 10 + (*at - '0');
  time = static_cast<Timestamp>(number);
  return at == start || at - start > kMaxDigits ? nullptr : at;
}

const char* ParseExportedItem(const char* at, const char* end, FloatBits& value) {
  double number = 0;
  if (const auto [stop, error] = fast_float::from_chars(at, end, number); error == std::errc()) {
    value = std::isnan(number) ? kStaleMarker : ToBits(number);
    return stop;
  }
  static constexpr std::pair<std::string_view, FloatBits> kWords[] = {
      {"null", kStaleMarker},
      {"+Inf", ToBits(HUGE_VAL)},
      {R"("Infinity")", ToBits(HUGE_VAL)},
      {R"("-Infinity")", ToBits(-HUGE_VAL)}};
  for (const auto& [word, bits] : kWords) {
    value = bits;
    if (std::string_view(at, end).starts_with(word)) return at + word.size();
  }
  return nullptr;
}

// Most series stand still. Passes over the items after `comma` that repeat the short one at `item`,
// and returns the comma after the last of them.
const char* CopyRepeats(const char* item, const char* comma, const char* end, FloatBits*& next) {
  const ptrdiff_t size = comma + 1 - item;
  if (size > 8 || end - comma <= 8) return comma;
  const uint64_t mask = UINT64_MAX >> (64 - 8 * size);
  const auto text = Load<uint64_t>(item);
  const FloatBits value = next[-1];
  for (; end - comma > 8 && ((Load<uint64_t>(comma + 1) ^ text) & mask) == 0; comma += size)
    *next++ = value;
  return comma;
}

template <typename Item>
bool ParseExportedList(std::optional<std::string_view> items, Buffer<Item>& out) {
  out.clear();
  if (!items.has_value()) return false;
  Item* next = out.Room(items->size() / 2 + 1);
  const char* const end = items->data() + items->size();
  for (const char* at = items->data();; ++at) {
    const char* const item = at;
    at = ParseExportedItem(item, end, *next++);
    if (at == end) break;
    if (at == nullptr || *at != ',') return false;
    if constexpr (std::is_same_v<Item, FloatBits>) at = CopyRepeats(item, at, end, next);
  }
  out.SetEnd(next);
  return true;
}

class VictoriaExportReader {
 public:
  VictoriaExportReader(TimeRange range, remote::SamplesReplyVisitor visit)
      : range_(range), visit_(visit) {}

  absl::Status ReadLine(const std::string_view line) {
    constexpr std::string_view kStart = R"({"metric":)";
    const auto broken = [&] {
      return absl::InvalidArgumentError(
          Cat("the export broke off with ", Quote(line.substr(0, 1000))));
    };
    if (!line.starts_with(kStart) || !line.ends_with('}')) return broken();
    std::string_view rest = line.substr(kStart.size(), line.size() - kStart.size() - 1);
    if (!ParseExportedList(TakeLastList(rest, R"(,"timestamps":[)"), samples_.times) ||
        !ParseExportedList(TakeLastList(rest, R"(,"values":[)"), samples_.values) ||
        samples_.times.size() != samples_.values.size() ||
        !std::ranges::is_sorted(samples_.times)) {
      return broken();
    }
    conflicts_ += samples_.KeepOneValueForEachTime(range_);
    const auto batch = samples_.view().Within(range_);
    if (batch.empty()) return absl::OkStatus();
    if (!IsValidUtf8(rest)) {
      visit_.invalid(batch.size(), Cat("the labels ", QuoteStart(rest), " are not UTF-8"));
      return absl::OkStatus();
    }
    return ParseLabels(rest) ? visit_.samples(++entry_, labels_, batch) : broken();
  }

  uint64_t conflicts() const { return conflicts_; }

 private:
  bool ParseLabels(std::string_view json) {
    simdjson::dom::object object;
    if (parser_.parse(json.data(), json.size()).get(object) != simdjson::SUCCESS) return false;
    labels_.clear();
    for (const auto [name, value] : object) {
      if (value.get(labels_.emplace_back(LabelView{name, {}}).value) != simdjson::SUCCESS)
        return false;
    }
    std::ranges::sort(labels_);
    return true;
  }

  const TimeRange range_;
  const remote::SamplesReplyVisitor visit_;
  simdjson::dom::parser parser_;
  std::vector<LabelView> labels_;
  ExportedSamples samples_;
  uint64_t entry_ = 0;
  uint64_t conflicts_ = 0;
};

}  // namespace

absl::StatusOr<uint64_t> ReadVictoriaExport(ByteSource& in, TimeRange range,
                                            remote::SamplesReplyVisitor visit) {
  VictoriaExportReader reader(range, visit);
  LineReader lines(in);
  for (std::string_view line; lines.Next(line);) {
    if (!line.empty()) MR_TRY(reader.ReadLine(line));
  }
  MR_TRY(lines.status());
  return reader.conflicts();
}

}  // namespace millrace::formats
