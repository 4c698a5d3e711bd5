#pragma once

// The bytes of a page of series. The format is in docs/formats/peers.md.

#include "base/bytes.h"
#include "peers/store/series_data.h"

namespace millrace::peers {

// No node asks for more in one page, or sends more.
inline constexpr size_t kMaxPageSamples = 1 << 20;

// Encodes a page a series at a time. A WrittenSample takes 64 bytes, and only a few once it is
// encoded.
class PageWriter {
 public:
  // In the order of a Page.
  void Add(const SeriesData& series);
  void PutInto(ByteBuffer& out) const;

 private:
  ByteBuffer contents_;
};

void PutPage(const Page& page, ByteBuffer& out);
// Reads all that `in` has left. Fails it unless the page keeps the promises of its type, and its
// labels, histograms and exemplars are valid.
Page ReadPage(ByteReader& in);

}  // namespace millrace::peers
