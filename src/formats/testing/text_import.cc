#include "formats/testing/text_import.h"

#include <absl/strings/match.h>
#include <gtest/gtest.h>

#include "base/testing/status_matchers.h"
#include "base/text.h"
#include "formats/text/decompressing_source.h"
#include "model/serialization.h"

namespace millrace::formats {
namespace {

// Gives a few bytes at a time, so that every boundary is crossed.
class TrickleSource final : public ByteSource {
 public:
  explicit TrickleSource(std::string_view bytes) : all_(bytes) {}
  absl::StatusOr<size_t> Read(std::span<char> out) override {
    return all_.Read(out.first(std::min<size_t>(out.size(), 1 + reads_++ % 97)));
  }

 private:
  StringSource all_;
  size_t reads_ = 0;
};

}  // namespace

TextImport::TextImport(storage::ImportReader read, std::string_view text,
                       const storage::ImportOptions& options) {
  TrickleSource in(text);
  storage::Importer importer(*this, {.batch_rows = 50});
  status = read(*Must(Decompressed(in)), options, importer);
  EXPECT_OK(importer.Finish());
  report = importer.report();
}

void TextImport::Write(storage::WriteBatch& batch, Done done) {
  const storage::SampleRows& rows = batch.rows;
  std::vector<LabelView> labels;
  const auto series = [&](uint32_t number) -> storage::ModelSeries& {
    EXPECT_OK(batch.labels->ReadLabels(number, labels));
    EXPECT_OK(CanonicalizeSeries(labels, {}));
    return store.contents[Labels(labels)];
  };
  for (size_t i = 0; i < rows.size(); ++i)
    series(rows.series[i]).samples[rows.times[i]] = {.value = rows.values[i]};
  for (const storage::SampleRows::ExemplarRow& row : rows.exemplars) {
    storage::ModelSeries& owner = series(row.series);
    ByteReader packed(rows.at(row.packed_labels));
    UnpackLabels(packed, labels);
    owner.exemplars.insert({row.time, row.value, Labels(labels)});
  }
  for (const MetadataView& entry : batch.metadata) {
    store.metadata.insert(
        {std::string(entry.family), entry.type, std::string(entry.help), std::string(entry.unit)});
  }
  done({.floats = rows.size(), .exemplars = rows.exemplars.size()});
}

std::string TextImport::Outcome() const {
  std::string text;
  for (const auto& [labels, series] : store.contents) {
    for (const auto& [time, sample] : series.samples)
      text += Cat(FormatLabels(labels.view()), " ", FromBits(sample.value), " @", time, "; ");
  }
  for (const storage::ImportReport::Problem& problem : report.problems)
    text += Cat("!", problem.place, " ", problem.message, "; ");
  return status.ok() ? text : Cat(text, "stop: ", status.message());
}

void ExpectOutcomes(storage::ImportReader read, const std::vector<TextCase>& cases) {
  for (const TextCase& one : cases) {
    const std::string outcome = TextImport(read, one.text, one.options).Outcome();
    EXPECT_TRUE(one.outcome.ends_with("; ") ? outcome == one.outcome
                                            : absl::StrContains(outcome, one.outcome))
        << Quote(one.text) << "\n gave " << outcome << "\n not " << one.outcome;
  }
}

}  // namespace millrace::formats
