#include "block/page_queue.h"

#include "block/testing/test_block.h"

namespace millrace::block {
namespace {

TEST(PageQueue, WritesPagesInTheirOrderWhicheverIsPackedFirst) {
  TestBlock block;
  PageWriter file = Must(PageWriter::Create(block.fs, TestBlock::kPath));
  PageQueue queue(file);
  PageTableWriter stream(queue, /*page_bytes=*/1000);
  for (const char letter : {'a', 'b', 'c'}) stream.Append(std::string(1000, letter));
  QueuedPages pages;
  queue.HandOut(pages);
  queue.HandOut(pages);
  ASSERT_EQ(pages.size(), 3);

  pages[1]->Pack();
  ASSERT_OK(queue.WritePacked());
  EXPECT_EQ(queue.waiting_bytes(), 3000);
  pages[0]->Pack();
  ASSERT_OK(queue.WritePacked());
  EXPECT_EQ(queue.waiting_bytes(), 1000);
  ASSERT_OK(queue.WriteAll(RunTasksHere));
  ASSERT_OK(file.Finish("last"));

  const PageReader reader = Must(PageReader::Open(block.fs, TestBlock::kPath));
  for (size_t i = 0; i < pages.size(); ++i)
    EXPECT_EQ(Must(reader.Read(stream.table()[i].ref)).view(), std::string(1000, 'a' + i));
  EXPECT_LT(stream.table()[0].ref.offset, stream.table()[1].ref.offset);
}

TEST(PageQueue, PacksPagesItselfOnceTooManyWait) {
  TestBlock block;
  PageWriter file = Must(PageWriter::Create(block.fs, TestBlock::kPath));
  PageQueue queue(file);
  PageTableWriter stream(queue, /*page_bytes=*/1);
  for (int i = 0; i < 40; ++i) stream.Append(std::string(1 << 20, 'a'));
  ASSERT_OK(queue.WritePacked());
  EXPECT_EQ(queue.waiting_bytes(), 32 << 20);
}

}  // namespace
}  // namespace millrace::block
