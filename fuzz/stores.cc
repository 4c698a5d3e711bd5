#include "fuzz/stores.h"

#include "block/block.h"
#include "block/block_writer.h"
#include "db/write/admission.h"
#include "db/write/wal_record.h"
#include "fuzz/require.h"
#include "model/serialization.h"

namespace millrace {

void AddToBatch(const storage::ModelStore& store, storage::BatchBuilder& builder) {
  storage::SampleRows& rows = builder.batch().rows;
  for (const auto& [labels, series] : store.contents) {
    const uint32_t number = builder.AddSeries(labels.view());
    for (const auto& [time, sample] : series.samples) {
      if (sample.histogram) {
        rows.AddHistogram(number, time, *sample.histogram, sample.start_time);
      } else {
        rows.AddFloat(number, time, sample.value, sample.start_time);
      }
    }
    for (const Exemplar& exemplar : series.exemplars)
      rows.AddExemplar(number, exemplar.time, exemplar.value, exemplar.labels.view());
  }
  builder.batch().metadata.assign(store.metadata.begin(), store.metadata.end());
}

absl::StatusOr<std::string> ApplyToHead(storage::WriteBatch& batch, head::Head& head) {
  const SeriesId first = head.index().size();
  Buffer<SeriesId> ids;
  db::DroppedRows dropped;
  MR_TRY(db::ResolveSeries(batch, head, {}, /*check=*/nullptr, ids, dropped).status());
  std::vector<ByteBuffer> metadata(batch.metadata.size());
  std::vector<std::string_view> packed;
  for (size_t i = 0; i < metadata.size(); ++i) {
    PackMetadata(batch.metadata[i], metadata[i]);
    packed.push_back(metadata[i].view());
  }
  ByteBuffer bytes;
  db::EncodeRecordBody(batch.rows, ids, packed, bytes);
  db::EncodeRecordSeries(/*generation=*/1, head.index(), first, head.index().size(), bytes);
  db::WalRecord record;
  Require(record.DecodeStored(bytes.view()));
  head.Apply(record.rows, record.packed_metadata);
  return std::string(bytes.view());
}

std::shared_ptr<head::Head> HeadWith(const storage::ModelStore& store) {
  storage::BatchBuilder builder;
  AddToBatch(store, builder);
  auto head = std::make_shared<head::Head>();
  Require(ApplyToHead(builder.batch(), *head));
  return head;
}

absl::Status WriteBlockOf(const storage::Queryable& source, io::FileSystem& fs,
                          const std::string& path) {
  MR_ASSIGN(const std::unique_ptr<block::BlockWriter> writer, block::BlockWriter::Create(fs, path));
  MR_ASSIGN(const std::unique_ptr<storage::SeriesSet> list, source.Select({}, {}, {}));
  const std::unique_ptr<storage::SeriesIterator> iter = list->NewIterator();
  std::vector<Exemplar> exemplars;
  for (size_t i = 0; i < list->size(); ++i) {
    MR_TRY(iter->Seek(i));
    MR_TRY(writer->StartSeries(iter->labels()));
    for (bool more = true; more;) {
      MR_ASSIGN(const storage::SampleBatchView batch, iter->Next());
      MR_TRY(writer->AddSamples(batch));
      more = !batch.empty();
    }
    MR_TRY(iter->ReadExemplars(exemplars));
    MR_TRY(writer->AddExemplars(exemplars));
  }
  MR_ASSIGN(const std::vector<MetricMetadata> metadata, source.ReadMetadata({}));
  return writer->Finish(metadata).status();
}

std::shared_ptr<const storage::Queryable> BlockWith(const storage::Queryable& source,
                                                    io::FileSystem& fs, const std::string& path) {
  Require(WriteBlockOf(source, fs, path));
  return block::OpenBlock(fs, path, block::NewBlockCache(1 << 20));
}

}  // namespace millrace
