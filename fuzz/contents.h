#pragma once

// What targets check of the samples that a parser gives.

#include <map>

#include "storage/testing/model_store.h"
#include "storage/transfer/export.h"
#include "storage/transfer/import.h"

namespace millrace {

// Applies the rules about labels, and requires of a batch all that storage/write.h promises.
// Refuses to go past some thousands of rows, with OutOfRange: a small input may expand to millions.
class CheckingAppender final : public storage::Appender {
 public:
  void Write(storage::WriteBatch& batch, Done done) override { done(Take(batch)); }
  storage::WriteResult Take(const storage::WriteBatch& batch);

  storage::ModelStore store;

 private:
  size_t rows_ = 0;
};

struct ImportOutcome {
  absl::Status status;
  storage::ImportReport report;
  storage::ModelStore store;
};

// The reader gets at most `piece_bytes` from each read, and flushes every few rows.
ImportOutcome RunImport(storage::ImportReader reader, std::string_view bytes,
                        const storage::ImportOptions& options, size_t piece_bytes = SIZE_MAX);

absl::StatusOr<std::string> RunExport(storage::ExportWriter writer,
                                      const storage::ModelStore& store);

// Unless `writer` refuses `store`, its output must import to the same samples.
void RequireRoundTrip(const storage::ModelStore& store, storage::ExportWriter writer,
                      storage::ImportReader reader, const storage::ImportOptions& options = {});

// The same through Prometheus's chunks, which keep a histogram's meaning but not its layout.
void RequireChunkRoundTrip(const storage::ModelStore& store);

// Remote read must be able to send it, in both forms.
void RequireAnswerable(const storage::StoreContents& contents);

void RequireSame(std::string_view what, const storage::StoreContents& got,
                 const storage::StoreContents& expected);

// Labels are sorted and none is empty, as every reader of a Queryable assumes.
void RequireSortedLabels(LabelsView labels);

// Leaves out exemplars, and the series that have nothing else.
storage::StoreContents OnlySamples(storage::StoreContents contents);

// A few short series with every kind of sample, the same for the same seed.
storage::ModelStore SeedStore(uint64_t seed, size_t series, size_t max_samples);

}  // namespace millrace
