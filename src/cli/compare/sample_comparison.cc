#include "cli/compare/sample_comparison.h"

#include <future>
#include <iostream>

#include "base/clock.h"
#include "cli/compare/record_sorter.h"
#include "cli/compare/series_comparison.h"
#include "cli/query/query_output.h"
#include "cli/transfer/window_reading.h"
#include "model/serialization.h"

namespace millrace::cli {
namespace {

// What one store holds in one window, by series. A record has packed labels, and some chunks.
class StoreWindow {
 public:
  absl::Status Read(SourceStore& store, const formats::Relabeling& relabeling,
                    std::span<const Selector> selectors, TimeRange window, bool is_probe) {
    const auto emit = [&](std::string_view frames, uint64_t /*samples*/) {
      return is_probe ? ProbeFoundSamples() : AddFrames(frames);
    };
    for (const Selector& selector : selectors) {
      formats::PieceFramer framer(relabeling, window, is_probe ? 1 : kPieceSamples, emit);
      MR_TRY(store.Read(selector, window, is_probe, framer));
      if (framer.invalid() > 0) return absl::FailedPreconditionError(framer.invalid_cause());
    }
    return sorter_.Sort();
  }

  bool done() const { return sorter_.done(); }
  std::string_view next_key() const { return sorter_.key(); }

  // Replaces `out` with the samples of `key`, which must not be after next_key().
  absl::Status Take(std::string_view key, HeldSamples& out) {
    out.Clear();
    const auto add = [&](const codec::PromSamplesView& samples) {
      out.Add(formats::AsBatch(samples));
      return absl::OkStatus();
    };
    while (!done() && next_key() == key) {
      for (ByteReader in(sorter_.value()); !in.empty();) {
        const auto encoding = in.Fixed<codec::PromEncoding>();
        MR_TRY(decoder_.Decode(encoding, in.String(), add));
      }
      MR_TRY(sorter_.Next());
    }
    return absl::OkStatus();
  }

 private:
  static constexpr size_t kSortBytes = 4 << 20;
  static constexpr uint64_t kPieceSamples = 128 << 10;

  absl::Status AddFrames(std::string_view frames) {
    ByteBuffer key;
    ByteBuffer chunks;
    const auto end_entry = [&] {
      return chunks.empty() ? absl::OkStatus() : sorter_.Add(key.view(), chunks.view());
    };
    uint64_t entry = 0;
    std::vector<LabelView> labels;
    StringSource in(frames);
    MR_TRY(formats::ReadPromChunks(in, [&](const formats::FramedChunk& framed) -> absl::Status {
      if (std::exchange(entry, framed.entry) != framed.entry) {
        MR_TRY(end_entry());
        key.clear();
        chunks.clear();
        labels.assign(framed.labels.begin(), framed.labels.end());
        std::ranges::sort(labels);
        PackLabels(labels, key);
      }
      PutFixed(chunks, framed.chunk.encoding);
      PutString(chunks, framed.chunk.bytes);
      return absl::OkStatus();
    }));
    return end_entry();
  }

  RecordSorter sorter_{kSortBytes};
  codec::PromChunkDecoder decoder_;
};

class SampleComparison {
 public:
  SampleComparison(const CompareCommand& command, std::array<SourceStore, 2>& stores,
                   std::span<const Selector> selectors, TimeRange range)
      : command_(command), stores_(stores), selectors_(selectors), range_(range) {}

  ExitCode Run() {
    const auto read = [this](TimeRange window, bool is_probe) { return Read(window, is_probe); };
    for (CopyWindows windows(range_, command_.window_ms, now_); !windows.done();) {
      absl::Status compared = ReadCurrentWindow(windows, command_.timeout_ms, read);
      const bool has_samples = compared.ok() && !(held_[0].done() && held_[1].done());
      if (has_samples) compared = CompareWindow();
      if (!compared.ok()) {
        progress_.Wipe();
        return FailCommand("compare", kExitFailed,
                           Annotate(compared, DescribeWindow(windows.current())));
      }
      if (has_samples) progress_.Show(windows.current(), total_.agreed);
      windows.Advance(has_samples);
    }
    progress_.Wipe();
    return Summarize();
  }

 private:
  absl::Status Read(TimeRange window, bool is_probe) {
    const auto read_one = [&](size_t store) {
      held_[store] = {};
      return Annotate(
          held_[store].Read(stores_[store], command_.relabeling, selectors_, window, is_probe),
          Cat("the ", kStoreNames[store], " store"));
    };
    std::future<absl::Status> reading_second = std::async(std::launch::async, read_one, 1);
    const absl::Status first = read_one(0);
    const absl::Status second = reading_second.get();
    return first.ok() || absl::IsFailedPrecondition(second) ? second : first;
  }

  absl::Status CompareWindow() {
    std::array<HeldSamples, 2> samples;
    std::string key;
    while (!held_[0].done() || !held_[1].done()) {
      const bool is_second_next =
          held_[0].done() || (!held_[1].done() && held_[1].next_key() < held_[0].next_key());
      key = held_[is_second_next ? 1 : 0].next_key();
      for (const size_t store : {0, 1}) MR_TRY(held_[store].Take(key, samples[store]));
      const SeriesComparison series = CompareSeries(
          samples, {stores_[0].is_victoria_metrics(), stores_[1].is_victoria_metrics()});
      total_.Add(series.verdicts);
      if (series.verdicts.mismatches().samples > 0) Print(key, series);
    }
    return absl::OkStatus();
  }

  void Print(std::string_view key, const SeriesComparison& series) {
    if (differences_++ >= command_.max_differences) return;
    ByteReader packed(key);
    std::vector<LabelView> labels;
    UnpackLabels(packed, labels);
    progress_.Wipe();
    for (const std::string& phrase : series.Describe())
      std::cout << EscapeControls(FormatLabels(labels)) << ": " << phrase << std::endl;
  }

  ExitCode Summarize() const {
    const Mismatch mismatches = total_.mismatches();
    if (total_.agreed + total_.dropped_nans + mismatches.samples == 0) {
      return FailCommand("compare", kExitFailed,
                         absl::NotFoundError("neither store has such a sample"));
    }
    if (differences_ > command_.max_differences)
      std::cout << "More differences are not shown (--max-differences).\n";
    if (total_.rounded > 0) {
      std::cout << total_.rounded << " samples agree only as VictoriaMetrics rounds them, by up to "
                << total_.largest_rounding << " of their value.\n";
    }
    if (total_.dropped_nans > 0) {
      std::cout << total_.dropped_nans
                << " samples are NaN, which VictoriaMetrics does not store.\n";
    }
    if (const uint64_t conflicts = stores_[0].conflicts() + stores_[1].conflicts(); conflicts > 0) {
      std::cout << "VictoriaMetrics has " << conflicts
                << " more values at times that already have another. The greatest was compared.\n";
    }
    if (mismatches.samples == 0) {
      std::cout << "The stores agree on " << total_.agreed << " samples." << std::endl;
      return kExitOk;
    }
    if (mismatches.times.min >= now_ - kWritesInFlightMs) {
      std::cout << "Only the newest samples differ, which may still be on their way. --end="
                << FormatDuration(kWritesInFlightMs) << " leaves them out.\n";
    }
    std::cout << "The stores differ: " << total_.agreed << " samples agree, "
              << total_.unequal.samples << " are unequal, " << total_.only_in[0].samples
              << " are only in the first, and " << total_.only_in[1].samples
              << " only in the second." << std::endl;
    return kExitStoresDiffer;
  }

  const CompareCommand& command_;
  std::array<SourceStore, 2>& stores_;
  const std::span<const Selector> selectors_;
  const TimeRange range_;
  const Timestamp now_ = SystemClock().NowMs();
  WindowProgress progress_{range_, now_};
  std::array<StoreWindow, 2> held_;
  SampleVerdicts total_;
  uint64_t differences_ = 0;  // A series counts once in each window.
};

}  // namespace

ExitCode CompareSamples(const CompareCommand& command, std::array<SourceStore, 2>& stores,
                        std::span<const Selector> selectors, TimeRange range) {
  return SampleComparison(command, stores, selectors, range).Run();
}

}  // namespace millrace::cli
