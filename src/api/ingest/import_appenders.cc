#include "api/ingest/import_appenders.h"

#include <algorithm>
#include <thread>

#include "base/text.h"

namespace millrace::api {

void DryRunAppender::Write(storage::WriteBatch& batch, Done done) {
  constexpr size_t kSeriesShown = 10;
  storage::WriteResult result;
  std::vector<bool> is_valid(batch.keys.size());
  std::vector<LabelView> labels;
  for (uint32_t number = 0; number < batch.keys.size(); ++number) {
    absl::Status valid = batch.labels->ReadLabels(number, labels);
    if (valid.ok()) valid = CanonicalizeSeries(labels, {SIZE_MAX, SIZE_MAX});
    is_valid[number] = valid.ok();
    if (!valid.ok()) {
      const auto describe = [&] {
        return Cat(storage::DescribeSeries(*batch.labels, number), ": ", valid.message());
      };
      result.rejections.Add(storage::RejectionCause::kLabels, describe, {.series = number});
    } else if (series_.size() < kSeriesShown) {
      std::string text = FormatLabels(labels);
      if (std::ranges::count(series_, text) == 0) series_.push_back(std::move(text));
    }
  }
  storage::SampleRows& rows = batch.rows;
  rows.Filter([&](uint32_t number, Timestamp) -> bool { return is_valid[number]; });
  result.histograms = rows.histograms.size();
  result.floats = rows.size() - result.histograms;
  result.exemplars = rows.exemplars.size();
  done(std::move(result));
}

void WaitLoggingAppender::Write(storage::WriteBatch& batch, Done done) {
  sink_.Write(batch, [&log = log_, client = client_,
                      next = std::move(done)](storage::WriteResult result) mutable {
    log.Note(client, result.status);
    next(std::move(result));
  });
}

size_t ThrottledAppender::batch_rows(size_t usual) const {
  constexpr uint64_t kBatchesPerSecond = 10;
  if (samples_per_second_ == 0) return usual;
  return std::clamp<uint64_t>(samples_per_second_ / kBatchesPerSecond, 1, usual);
}

void ThrottledAppender::Write(storage::WriteBatch& batch, Done done) {
  using Steady = std::chrono::steady_clock;
  constexpr std::chrono::milliseconds kBetweenLooks(100);
  if (samples_per_second_ != 0) {
    while (Steady::now() < next_due_) {
      if (is_cancelled_()) return done({.status = absl::CancelledError("the import was ended")});
      std::this_thread::sleep_until(std::min(next_due_, Steady::now() + kBetweenLooks));
    }
    next_due_ = Steady::now() +
                std::chrono::microseconds(batch.rows.size() * 1'000'000 / samples_per_second_);
  }
  sink_.Write(batch, std::move(done));
}

}  // namespace millrace::api
