#pragma once

#include "peers/protocol/messages.h"
#include "peers/store/replica.h"

namespace millrace::peers {

// Appends the answer to a peer's request. Blocks. No page has much over `page_samples`.
absl::Status AnswerRequest(Replica& replica, const Request& request, size_t page_samples,
                           ByteBuffer& out);

// A node computes these two for itself as it does for a peer. With no `groups`, the first chooses
// their number.
absl::StatusOr<Cells> ComputeCells(Replica& replica, TimeRange range, size_t groups);
Digest DigestOfMetadata(std::span<const MetricMetadata> metadata);

}  // namespace millrace::peers
