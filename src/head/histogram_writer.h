#pragma once

#include <string_view>

#include "base/buffer.h"
#include "base/reserved_array.h"
#include "head/histogram_stream.h"
#include "head/token_writer.h"

namespace millrace::head {

// Appends histograms to the runs of a head; see head/histogram_stream.h. Each thread has its own.
// Bits before a run's tail never change, and a reader takes their number of samples from the
// series' tokens, so it needs nothing from here.
class HistogramWriter {
 public:
  // What the writers of a head remember of each run.
  using Slots = ReservedArray<uint64_t>;

  explicit HistogramWriter(Slots& slots) : slots_(slots) {}

  // Adds the series' next sample, and starts a run if its last was not a histogram. `packed` is a
  // whole histogram from PackHistogram(), in a buffer that goes on to `readable_end`.
  void Add(SeriesState& series, std::string_view packed, const char* readable_end,
           TokenWriter& streams);

  // For a series whose slot is gone. Its next histogram starts a new run.
  static void ForgetSlot(SeriesState& series) {
    if (series.has_run()) series.value = uint64_t{kNoSlot} << 32 | series.run();
  }

  // For a series in a run. PrefetchTail() reads what PrefetchSlot() fetches.
  void PrefetchSlot(const SeriesState& series) const {
    __builtin_prefetch(&slots_[SlotOf(series)], 1);
  }
  void PrefetchTail(const SeriesState& series, const char* arena) const {
    if (SlotOf(series) == kNoSlot) return;
    const auto& slot = reinterpret_cast<const Slot&>(slots_[SlotOf(series)]);
    __builtin_prefetch(arena + OffsetOf(slot.end) - kRunLinkBytes - slot.room, 1);
  }

 private:
  // The tail of a run, and its last histogram: this, then the bytes of its layout, then its cells.
  struct [[gnu::may_alias]] Slot {
    FloatBits sum;
    SliceId end;                // Of the last slice.
    uint32_t room : 8;          // The unused bytes before that slice's link.
    uint32_t partial_bits : 3;  // Those used of the last byte, unless all are.
    uint32_t sum_width : 7;
    uint32_t cell_shift : 2;  // A cell has 2^cell_shift bytes.
    uint32_t size_class : 8;

    char* rest() { return reinterpret_cast<char*>(this + 1); }
  };
  static_assert(sizeof(Slot) == 16);

  // The parts of a packed histogram. Its cells are in `cells_`.
  struct Parts {
    char flags;
    bool is_float;
    FloatBits sum;
    std::string_view shape;  // From the schema to the positive spans.
    std::string_view negative_spans;
    unsigned cell_shift;  // The least that holds every cell.

    size_t layout_bytes() const { return 1 + shape.size() + negative_spans.size(); }
  };
  class Bits;

  static constexpr uint32_t kNoSlot = UINT32_MAX;

  static uint32_t SlotOf(const SeriesState& series) { return series.value >> 32; }
  Slot& slot_at(uint32_t index) { return reinterpret_cast<Slot&>(slots_[index]); }

  Parts Split(std::string_view packed, const char* readable_end);
  static bool HasLayout(Slot& slot, const Parts& parts);
  template <typename Cell>
  void PutChanges(Slot& slot, const Parts& parts, Bits& out);
  Slot& Remember(SeriesState& series, const Parts& parts);
  static void CopyToRun(Slot& slot, std::string_view bytes, TokenWriter& streams);

  Slots& slots_;

  // Scratch.
  Buffer<uint64_t> cells_;
  Buffer<uint64_t> changes_;
  Buffer<uint32_t> events_;
  ByteBuffer bits_;
};

}  // namespace millrace::head
