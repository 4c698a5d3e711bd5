#include "fuzz/stores.h"

#include "block/block.h"
#include "block/block_writer.h"
#include "db/write/admission.h"
#include "db/write/wal_record.h"
#include "fuzz/require.h"
#include "model/serialization.h"

namespace millrace {

void AddToBatch(const ModelStore& store, BatchBuilder& builder) {
  SampleRows& rows = builder.batch().rows;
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

absl::StatusOr<std::string> ApplyToHead(WriteBatch& batch, Head& head) {
  const SeriesId first = head.index().size();
  Buffer<SeriesId> ids;
  DroppedRows dropped;
  MR_TRY(ResolveSeries(batch, head, {}, /*check=*/nullptr, ids, dropped).status());
  std::vector<ByteBuffer> metadata(batch.metadata.size());
  std::vector<std::string_view> packed;
  for (size_t i = 0; i < metadata.size(); ++i) {
    PackMetadata(batch.metadata[i], metadata[i]);
    packed.push_back(metadata[i].view());
  }
  ByteBuffer bytes;
  EncodeRecordBody(batch.rows, ids, packed, bytes);
  EncodeRecordSeries(/*generation=*/1, head.index(), first, head.index().size(), bytes);
  WalRecord record;
  Require(record.DecodeStored(bytes.view()));
  head.Apply(record.rows, record.packed_metadata);
  return std::string(bytes.view());
}

std::shared_ptr<Head> HeadWith(const ModelStore& store) {
  BatchBuilder builder;
  AddToBatch(store, builder);
  auto head = std::make_shared<Head>();
  Require(ApplyToHead(builder.batch(), *head));
  return head;
}

absl::Status WriteBlockOf(const Queryable& source, FileSystem& fs, const std::string& path) {
  MR_ASSIGN(const std::unique_ptr<BlockWriter> writer, BlockWriter::Create(fs, path));
  MR_ASSIGN(const std::unique_ptr<SeriesSet> list, source.Select({}, {}, {}));
  const std::unique_ptr<SeriesIterator> iter = list->NewIterator();
  std::vector<Exemplar> exemplars;
  for (size_t i = 0; i < list->size(); ++i) {
    MR_TRY(iter->Seek(i));
    MR_TRY(writer->StartSeries(iter->labels()));
    for (bool more = true; more;) {
      MR_ASSIGN(const SampleBatchView batch, iter->Next());
      MR_TRY(writer->AddSamples(batch));
      more = !batch.empty();
    }
    MR_TRY(iter->ReadExemplars(exemplars));
    MR_TRY(writer->AddExemplars(exemplars));
  }
  MR_ASSIGN(const std::vector<MetricMetadata> metadata, source.ReadMetadata());
  return writer->Finish(metadata).status();
}

std::shared_ptr<const Queryable> BlockWith(const Queryable& source, FileSystem& fs,
                                        const std::string& path) {
  Require(WriteBlockOf(source, fs, path));
  return OpenBlock(fs, path, NewBlockCache(1 << 20));
}

}  // namespace millrace
