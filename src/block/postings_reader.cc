#include "block/postings_reader.h"

namespace millrace::block {

absl::StatusOr<std::string_view> PostingsReader::ReadSteps(const PostingsRef& list) {
  joined_.clear();
  while (joined_.size() < list.size) {
    const uint64_t address = list.offset + joined_.size();
    MR_TRY(HoldByte(block_, block_.directory().postings, address, page_, CacheAs::kIndex));
    const std::string_view part =
        page_.page->view().substr(address - page_.entry.begin, list.size - joined_.size());
    if (part.size() == list.size) return part;
    joined_.append(part);
    MR_TRY(reservation_.GrowTo(joined_.capacity()));
    MR_TRY(context_.Check());
  }
  return joined_.view();
}

}  // namespace millrace::block
