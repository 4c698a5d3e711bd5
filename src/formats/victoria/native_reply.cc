#include "formats/victoria/native_reply.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include <absl/hash/hash.h>

#include "base/text.h"
#include "formats/text/line_reader.h"
#include "formats/victoria/native_block.h"

namespace millrace::formats {
namespace {

absl::Status UnreadableNativeExport() {
  return absl::UnimplementedError("the native export is broken, or in an unknown form");
}

// Finds blocks of one series that overlap. It may err only by seeing an overlap where none is.
class BlockOverlaps {
 public:
  void Add(uint64_t series, TimeRange times) {
    if (blocks_.empty()) origin_ = SaturatingAdd(times.min, INT32_MIN);
    blocks_.push_back({series, Offset(times.min), Offset(times.max)});
  }
  size_t size() const { return blocks_.size(); }

  absl::Status Check() {
    std::ranges::sort(blocks_, {}, [](const Block& b) { return std::pair(b.series, b.first); });
    const auto overlap = [](const Block& a, const Block& b) {
      return a.series == b.series && b.first <= a.last;
    };
    if (std::ranges::adjacent_find(blocks_, overlap) == blocks_.end()) return absl::OkStatus();
    return absl::AbortedError("blocks of one series overlap in the native export");
  }

 private:
  struct Block {
    uint64_t series;
    uint32_t first;
    uint32_t last;
  };

  uint32_t Offset(Timestamp time) const {
    return std::clamp(time, origin_, SaturatingAdd(origin_, UINT32_MAX)) - origin_;
  }

  Timestamp origin_ = 0;
  Buffer<Block> blocks_;
};

class NativeExportReader {
 public:
  NativeExportReader(ByteSource& in, TimeRange range, remote::SamplesReplyVisitor visit,
                     size_t max_blocks)
      : in_(in), range_(range), visit_(visit), max_blocks_(max_blocks) {}

  absl::StatusOr<uint64_t> Read() {
    constexpr size_t kRangeBytes = 16;
    MR_TRY(Want(kRangeBytes));
    if (unread().size() < kRangeBytes) return UnreadableNativeExport();
    read_ += kRangeBytes;
    MR_TRY(Want(1));
    while (!unread().empty()) {
      MR_ASSIGN(const size_t name_end, FindPartEnd(0));
      MR_ASSIGN(const size_t block_end, FindPartEnd(name_end));
      // Old releases append an error's text wherever the reply stands, which may complete a block.
      // The next size starts with a zero byte, and text has none.
      if (unread().size() > block_end && unread()[block_end] != 0) return UnreadableNativeExport();
      MR_TRY(ReadBlock(unread().substr(0, name_end).substr(kSizeBytes),
                       unread().substr(0, block_end).substr(name_end + kSizeBytes)));
      read_ += block_end;
    }
    MR_TRY(overlaps_.Check());
    return conflicts_;
  }

 private:
  static constexpr size_t kSizeBytes = sizeof(uint32_t);

  std::string_view unread() const { return bytes_.view().substr(read_); }

  // Reads until `size` bytes are unread, or the stream ends.
  absl::Status Want(size_t size) {
    constexpr size_t kReadBytes = 256 << 10;
    if (unread().size() >= size) return absl::OkStatus();
    if (read_ > 0) std::memmove(bytes_.data(), unread().data(), unread().size());
    bytes_.resize(bytes_.size() - std::exchange(read_, 0));
    while (bytes_.size() < size && !has_ended_) {
      MR_ASSIGN(const size_t got, in_.Read({bytes_.Room(kReadBytes), kReadBytes}));
      bytes_.Extend(got);
      has_ended_ = got == 0;
    }
    return absl::OkStatus();
  }

  // Reads the part whose size is at `start` of unread(), and the byte after it if there is one.
  absl::StatusOr<size_t> FindPartEnd(size_t start) {
    constexpr size_t kMaxPartBytes = 4 << 20;
    MR_TRY(Want(start + kSizeBytes));
    if (unread().size() < start + kSizeBytes) return UnreadableNativeExport();
    const size_t size = __builtin_bswap32(Load<uint32_t>(unread().data() + start));
    if (size > kMaxPartBytes) return UnreadableNativeExport();
    const size_t end = start + kSizeBytes + size;
    MR_TRY(Want(end + 1));
    if (unread().size() < end) return UnreadableNativeExport();
    return end;
  }

  absl::Status ReadBlock(std::string_view name, std::string_view block) {
    if (!decoder_.Decode(block, range_, samples_)) return UnreadableNativeExport();
    if (samples_.times.empty()) return absl::OkStatus();
    if (!ParseName(name)) return UnreadableNativeExport();
    conflicts_ += samples_.KeepOneValueForEachTime(range_);

    if (overlaps_.size() == max_blocks_)
      return absl::UnimplementedError("the native export has too many blocks");
    overlaps_.Add(absl::HashOf(name), {samples_.times[0], samples_.times.back()});
    // Where overlaps are common, little is read in vain.
    constexpr size_t kFirstCheck = 1024;
    if (overlaps_.size() >= kFirstCheck && std::has_single_bit(overlaps_.size()))
      MR_TRY(overlaps_.Check());

    if (IsValidUtf8(name)) return visit_.samples(++entry_, labels_, samples_.view());
    visit_.invalid(samples_.times.size(),
                   Cat("the labels ", QuoteStart(FormatLabels(labels_)), " are not UTF-8"));
    return absl::OkStatus();
  }

  bool ParseName(std::string_view name) {
    labels_.clear();
    unescaped_.clear();
    unescaped_.reserve(name.size());
    has_escapes_ = name.find('\0') != name.npos;
    std::string_view metric;
    if (!TakeText(name, metric)) return false;
    if (!metric.empty()) labels_.push_back({kMetricNameLabel, metric});
    while (!name.empty()) {
      LabelView& label = labels_.emplace_back();
      if (!TakeText(name, label.name) || !TakeText(name, label.value)) return false;
    }
    std::ranges::sort(labels_);
    return true;
  }

  // The bytes 0, 1 and 2 are written as a zero byte and their digit.
  bool TakeText(std::string_view& name, std::string_view& text) {
    const size_t size = name.find('\1');
    if (size == name.npos) return false;
    text = name.substr(0, size);
    name.remove_prefix(size + 1);
    if (!has_escapes_) return true;
    const size_t start = unescaped_.size();
    for (size_t i = 0; i < size; ++i) {
      const bool is_escape = text[i] == 0;
      if (is_escape && (++i == size || text[i] < '0' || text[i] > '2')) return false;
      unescaped_.push_back(static_cast<char>(is_escape ? text[i] - '0' : text[i]));
    }
    text = unescaped_.view().substr(start);
    return true;
  }

  ByteSource& in_;
  const TimeRange range_;
  const remote::SamplesReplyVisitor visit_;
  const size_t max_blocks_;
  ByteBuffer bytes_;
  size_t read_ = 0;
  bool has_ended_ = false;
  NativeBlockDecoder decoder_;
  ExportedSamples samples_;
  std::vector<LabelView> labels_;
  bool has_escapes_ = false;
  ByteBuffer unescaped_;  // Has room for the whole name, so `labels_` may point into it.
  BlockOverlaps overlaps_;
  uint64_t entry_ = 0;
  uint64_t conflicts_ = 0;
};

}  // namespace

absl::StatusOr<uint64_t> ReadVictoriaNativeExport(ByteSource& in, TimeRange range,
                                                  remote::SamplesReplyVisitor visit,
                                                  size_t max_blocks) {
  return NativeExportReader(in, range, visit, max_blocks).Read();
}

}  // namespace millrace::formats
