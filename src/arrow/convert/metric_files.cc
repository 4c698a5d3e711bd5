#include "arrow/convert/metric_files.h"

#include <absl/strings/ascii.h>

#include "arrow/directory/file_index.h"
#include "arrow/directory/mapped_file.h"
#include "base/text.h"

namespace millrace::arrow {
namespace {

// `number` tells apart the names that are too long for a file system.
std::string MetricFileName(std::string_view metric, size_t number) {
  constexpr size_t kMaxStemBytes = 200;
  std::string stem;
  for (const char c : metric) {
    const bool plain =
        absl::ascii_isalnum(c) || c == '_' || c == ':' || ((c == '.' || c == '-') && !stem.empty());
    stem +=
        plain ? std::string(1, c) : Cat("%", absl::Hex(static_cast<uint8_t>(c), absl::kZeroPad2));
    if (stem.size() > kMaxStemBytes) return Cat(stem, "~", number, ".arrow");
  }
  return stem + ".arrow";
}

}  // namespace

absl::Status SplitByMetric(ByteSource& in, std::string_view spool_dir, MetricFileWriter write) {
  MR_ASSIGN(const std::unique_ptr<MappedFile> file,
            MappedFile::Spool({}, in, UINT64_MAX, spool_dir));
  MR_ASSIGN(std::unique_ptr<IpcMessages> messages, IpcMessages::InPlace(file->bytes()));
  MR_ASSIGN(IpcReader reader, IpcReader::Open(std::move(messages)));
  MR_ASSIGN(TableLayout layout, TableLayout::Of(reader.schema(), {}));
  MR_ASSIGN(const std::unique_ptr<ArrowFileIndex> index,
            ArrowFileIndex::Build(*file, std::move(reader), std::move(layout)));
  size_t number = 0;
  for (const std::string_view metric : index->Metrics()) {
    MR_ASSIGN(const Matcher named, Matcher::Create(MatchType::kEqual, kMetricNameLabel, metric));
    MR_TRY(write(MetricFileName(metric, ++number), {*index->Select({&named, 1}, {})}));
  }
  return absl::OkStatus();
}

}  // namespace millrace::arrow
