#include "block/block.h"
#include "block/index_pages.h"

namespace millrace::block {

absl::StatusOr<BlockStats> CopyBlock(std::unique_ptr<io::ReadableFile> source, io::FileSystem& fs,
                                     const std::string& path, std::string_view origin) {
  const io::ReadableFile& bytes = *source;
  MR_ASSIGN(const PageReader pages, PageReader::Open(std::move(source), path));
  if (pages.version() != kFormatVersion)
    return absl::FailedPreconditionError("only a block of the current format can be copied");
  MR_ASSIGN(const ByteBuffer last_page, pages.Read(pages.last_page()));
  BlockDirectory directory;
  if (!directory.Parse(last_page.view(), pages.version()))
    return pages.Damaged("the directory is malformed", pages.last_page().offset);
  directory.origin = origin;
  ByteBuffer changed;
  directory.Put(changed);

  BlockStats stats = {.samples = directory.samples};
  for (const PageEntry& page : directory.series) {
    stats.range.Extend(page.range);
    stats.series = page.end;
  }
  MR_ASSIGN(PageWriter writer, PageWriter::Create(fs, path));
  MR_TRY(writer.CopyPages(bytes, pages.last_page().offset));
  MR_ASSIGN(stats.bytes, writer.Finish(changed.view()));
  MR_TRY(VerifyBlock(fs, path, [](uint64_t) {}));
  return stats;
}

}  // namespace millrace::block
