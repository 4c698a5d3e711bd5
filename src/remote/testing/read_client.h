#pragma once

// Reads remote read's replies with libprotobuf. Each function throws if a reply breaks the
// protocol.

#include <string>
#include <vector>

#include "codec/testing/prom_decoder.h"
#include "storage/testing/model_store.h"

namespace millrace::remote {

struct ReplyChunk {
  codec::PromEncoding encoding = codec::PromEncoding::kXor;
  size_t bytes = 0;
  std::vector<codec::PromSample> samples;
};

struct ReplyFrame {
  size_t query_index = 0;
  size_t payload_bytes = 0;
  Labels labels;
  std::vector<ReplyChunk> chunks;
};

// One result for each query.
std::vector<storage::StoreContents> ParseSamplesReply(const std::string& body);

std::vector<ReplyFrame> ParseStreamedReply(std::string_view body);

// The samples of one query's frames, with histograms reduced by ChunkEssence().
storage::StoreContents ContentsOfFrames(const std::vector<ReplyFrame>& frames,
                                        size_t query_index = 0);

}  // namespace millrace::remote
