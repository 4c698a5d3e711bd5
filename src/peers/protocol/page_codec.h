#pragma once

// The bytes of a page of series. The format is in docs/formats/peers.md.

#include "base/bytes.h"
#include "peers/store/series_data.h"

namespace millrace::peers {

// No node asks for more in one page, or sends more.
inline constexpr size_t kMaxPageSamples = 1 << 20;

void PutPage(const Page& page, ByteBuffer& out);
// Reads all that `in` has left. Fails it unless the page keeps the promises of its type, and its
// labels, histograms and exemplars are valid.
Page ReadPage(ByteReader& in);

}  // namespace millrace::peers
