// Decodes a remote-write request of 10,000 series with 60,000 labels, and visits every label.

#include <benchmark/benchmark.h>

#include "allocation_count.h"
#include "remote/testing/remote_v1.pb.h"
#include "remote/write/write_decoder.h"
#include "wide_request.h"

namespace millrace {
namespace {

template <typename Decode>
void Measure(benchmark::State& state, Decode decode) {
  const std::string message = WideRequest();
  benchmark::DoNotOptimize(decode(message));
  size_t allocations = 0;
  for (auto _ : state) {
    const size_t before = AllocationCount();
    benchmark::DoNotOptimize(decode(message));
    allocations += AllocationCount() - before;
  }
  state.counters["allocations"] = {static_cast<double>(allocations),
                                   benchmark::Counter::kAvgIterations};
}

// This side also fingerprints every series' labels.
void DecodeWithMillrace(benchmark::State& state) {
  remote::WriteDecoder decoder({});
  std::vector<LabelView> labels;
  Measure(state, [&](const std::string& message) {
    const storage::WriteBatch& batch =
        **decoder.DecodeMessage(message, remote::WriteProtocol::kVersion1);
    size_t seen = 0;
    for (uint32_t series = 0; series < batch.keys.size(); ++series) {
      MR_CHECK(batch.labels->ReadLabels(series, labels).ok());
      for (const LabelView& label : labels) seen += label.name.back() + label.value.back();
    }
    return seen;
  });
}

// The arena's first block is reused, and holds the whole message.
void DecodeWithLibprotobuf(benchmark::State& state) {
  std::vector<char> block(32 << 20);
  Measure(state, [&](const std::string& message) {
    google::protobuf::Arena arena(block.data(), block.size());
    auto& request = *google::protobuf::Arena::CreateMessage<oracle::WriteRequest>(&arena);
    MR_CHECK(request.ParseFromString(message));
    size_t seen = 0;
    for (const oracle::Series& series : request.series()) {
      for (const oracle::Label& label : series.labels())
        seen += label.name().back() + label.value().back();
    }
    return seen;
  });
}

BENCHMARK(DecodeWithMillrace)->Unit(benchmark::kMicrosecond);
BENCHMARK(DecodeWithLibprotobuf)->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace millrace
