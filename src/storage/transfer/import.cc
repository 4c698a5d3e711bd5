#include "storage/transfer/import.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "storage/write_stats.h"

namespace millrace::storage {

uint64_t Importer::Batch::PlaceOf(const Rejection& rejection) const {
  const auto is_subject = [&](uint32_t number, Timestamp time) {
    return number == rejection.subject.series && time == rejection.subject.time.value_or(time);
  };
  for (size_t row = 0; row < rows.size(); ++row) {
    if (is_subject(rows.series[row], rows.times[row])) return places[row];
  }
  for (size_t i = 0; i < rows.exemplars.size(); ++i) {
    if (is_subject(rows.exemplars[i].series, rows.exemplars[i].time)) return exemplar_places[i];
  }
  return places.empty() ? 0 : places[0];
}

void Importer::Batch::Clear() {
  series.Clear();
  rows.Clear();
  places.clear();
  exemplar_places.clear();
  metadata.clear();
  text_bytes = 0;
}

Importer::Importer(Appender& appender, ImporterOptions options)
    : appender_(appender), options_(std::move(options)), open_(std::make_unique<Batch>()) {}

Importer::~Importer() {
  for (const std::unique_ptr<Batch>& batch : in_flight_) batch->reply.wait();
}

uint32_t Importer::AddSeries(LabelsView labels) {
  if (options_.relabel) {
    status_.Update(options_.relabel(labels, relabeled_));
    labels = relabeled_;
  }
  open_->text_bytes += sizeof(Fingerprint);
  for (const LabelView& label : labels)
    open_->text_bytes += label.name.size() + label.value.size() + 2;
  return open_->series.AddSeries(labels);
}

void Importer::AddHistogram(uint64_t place, uint32_t series, Timestamp time, Histogram& histogram,
                            Timestamp start) {
  if (const absl::Status valid = NormalizeHistogram(histogram); !valid.ok()) {
    return Refuse(place, [&] {
      return Cat(DescribeSeries(*open_->series.batch().labels, series), ": ", valid.message());
    });
  }
  open_->rows.AddHistogram(series, time, histogram, start);
  open_->places.push_back(place);
}

void Importer::AddExemplar(uint64_t place, uint32_t series, Timestamp time, FloatBits value,
                           std::vector<LabelView>& labels) {
  if (const absl::Status valid = Canonicalize(labels, {}); !valid.ok())
    return Refuse(place, [&] { return Cat("exemplar: ", valid.message()); });
  open_->rows.AddExemplar(series, time, value, labels);
  open_->exemplar_places.push_back(place);
}

void Importer::AddMetadata(uint64_t place, MetadataView metadata) {
  if (!IsValidUtf8(metadata.family) || !IsValidUtf8(metadata.help) || !IsValidUtf8(metadata.unit)) {
    return Refuse(place, [&] {
      return Cat("the metadata of ", Quote(metadata.family.substr(0, 128)), " is not UTF-8");
    });
  }
  open_->text_bytes +=
      sizeof(MetricMetadata) + metadata.family.size() + metadata.help.size() + metadata.unit.size();
  open_->metadata.push_back({std::string(metadata.family), metadata.type,
                             std::string(metadata.help), std::string(metadata.unit)});
}

void Importer::Refuse(uint64_t place, absl::FunctionRef<std::string()> describe) {
  ++report_.refused;
  report_.unreadable.Add(RejectionCause::kMalformed, describe);
  report_.AddProblem({.place = place}, describe);
}

absl::Status Importer::Flush() {
  MR_DCHECK(open_->places.size() == open_->rows.size());
  while (in_flight_.size() >= options_.batches_in_flight) RetireOldest();
  const bool is_empty =
      open_->rows.size() == 0 && open_->rows.exemplars.empty() && open_->metadata.empty();
  if (status_.ok() && !is_empty) {
    Send(*open_);
    in_flight_.push_back(std::move(open_));
    open_ = spare_ != nullptr ? std::move(spare_) : std::make_unique<Batch>();
  }
  open_->Clear();
  return status_;
}

absl::Status Importer::Finish() {
  Flush().IgnoreError();
  while (!in_flight_.empty()) RetireOldest();
  if (options_.total != nullptr) options_.total->AddCounts(report_);
  if (status_.ok() && options_.ledger != nullptr) Audit();
  return status_;
}

void Importer::Audit() {
  status_ = report_.CountLosses(*options_.ledger, SampleLedger::Scope::kLastFile,
                                options_.allows_overwrites, [this](const SampleLedger::Loss& loss) {
                                  return Cat(options_.place, " ", loss.later_place);
                                });
  if (report_.overwritten == 0) return;
  Warn(
      "rows overwrote each other. A label may be missing, the times may be finer than a "
      "millisecond, or they may be local and need time_zone");
}

void Importer::Send(Batch& batch) {
  outgoing_.Clear();
  outgoing_.is_backfill = true;
  outgoing_.labels = batch.series.batch().labels;
  outgoing_.keys.append(batch.series.batch().keys);
  outgoing_.rows.series.append(batch.rows.series);
  outgoing_.rows.times.append(batch.rows.times);
  outgoing_.rows.values.append(batch.rows.values);
  outgoing_.rows.start_times.append(batch.rows.start_times);
  outgoing_.rows.histograms.append(batch.rows.histograms);
  outgoing_.rows.exemplars.append(batch.rows.exemplars);
  outgoing_.rows.bytes.append(batch.rows.bytes);
  outgoing_.metadata.assign(batch.metadata.begin(), batch.metadata.end());
  std::promise<WriteResult> promise;
  batch.reply = promise.get_future();
  appender_.Write(outgoing_, [reply = std::move(promise)](WriteResult result) mutable {
    reply.set_value(std::move(result));
  });
}

void Importer::RetireOldest() {
  Batch& oldest = *in_flight_.front();
  for (int failures = 1; status_.ok() && absl::IsUnavailable(oldest.reply.get().status);
       ++failures) {
    // Waiting for its turn is no failure, however long the flush takes.
    if (IsBackfillWait(oldest.reply.get().status)) failures = 1;
    if (!options_.wait_to_retry || !options_.wait_to_retry(failures)) break;
    // The later batches go again even if they were stored, so that their rows still win.
    for (const std::unique_ptr<Batch>& batch : in_flight_) batch->reply.wait();
    for (const std::unique_ptr<Batch>& batch : in_flight_) Send(*batch);
  }
  const WriteResult& result = oldest.reply.get();
  status_.Update(result.status);
  if (result.status.ok()) Count(oldest, result);
  const size_t stored = result.floats + result.histograms;
  if (status_.ok() && options_.ledger != nullptr && stored > result.dropped) {
    report_.expired_in_ledger +=
        std::min(result.rejections.count(RejectionCause::kExpired), oldest.rows.size() - stored);
    status_ = options_.ledger->Add(oldest.series.batch(), oldest.rows, oldest.places);
  }
  if (status_.ok() && options_.observe)
    status_ = options_.observe(oldest.series.batch(), oldest.rows);
  spare_ = std::move(in_flight_.front());
  in_flight_.pop_front();
}

void Importer::Count(const Batch& batch, const WriteResult& result) {
  report_.floats += result.floats;
  report_.histograms += result.histograms;
  report_.exemplars += result.exemplars;
  report_.dropped += result.dropped;
  report_.metadata += batch.metadata.size();
  report_.refused += batch.rows.size() + batch.rows.exemplars.size() -
                     (result.floats + result.histograms + result.exemplars);
  report_.expired += result.rejections.count(RejectionCause::kExpired);
  for (const Rejection& rejection : result.rejections.first_few()) {
    const auto describe = [&] { return rejection.message; };
    report_.AddProblem({.place = batch.PlaceOf(rejection),
                        .is_expired = rejection.cause == RejectionCause::kExpired},
                       describe);
  }
}

}  // namespace millrace::storage
