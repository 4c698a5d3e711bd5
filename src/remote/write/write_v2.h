#pragma once

#include <string_view>
#include <tuple>
#include <vector>

#include <absl/container/flat_hash_set.h>

#include "remote/write/write_rows.h"

namespace millrace::remote {

// Decodes remote write 2.0 (io.prometheus.write.v2.Request), in which labels are indexes into the
// request's symbol table. The indexes differ between requests, so they cannot be the key. Instead,
// each symbol is fingerprinted once, and a series' key is the fingerprint of those:
//
//   symbols   "", "__name__", "up", "job", "api"
//   series    1, 2, 3, 4   has the key F(F("__name__"), F("up"), F("job"), F("api"))
class WriteV2Decoder final : public storage::LabelSource {
 public:
  WriteV2Decoder(storage::WriteBatch& batch, const WriteLimits& limits)
      : batch_(batch),
        rows_(batch, WriteProtocol::kVersion2, limits),
        max_text_bytes_(limits.effective_bytes()) {}

  // Fills the empty batch, which borrows `request`. Broken protobuf is InvalidArgument. Symbols can
  // stand for far more text than was sent, so that text is held to the limit too: past it is
  // OutOfRange.
  absl::Status Decode(std::string_view request);
  absl::Status ReadLabels(uint32_t series_number, std::vector<LabelView>& out) const override;

  // The memory of its larger buffers.
  size_t capacity_bytes() const {
    return symbols_.capacity() * sizeof(Symbol) + refs_.capacity() * sizeof(uint32_t) +
           parts_.capacity() * sizeof(Part);
  }

 private:
  struct Symbol {
    std::string_view text;
    Fingerprint key;
  };
  struct MetadataRefs {
    uint32_t type = 0;
    uint32_t help = 0;
    uint32_t unit = 0;

    bool Read(std::string_view message);
  };

  bool DecodePlainSeries(std::string_view message);
  absl::Status DecodeAnySeries(std::string_view message);
  void AddKey(std::span<const Fingerprint> symbol_keys);
  absl::Status DecodeRows(uint32_t series, Timestamp created, MetadataRefs& metadata);
  absl::Status DecodeExemplar(uint32_t series, std::string_view message);
  void AddMetadata(uint32_t series, const MetadataRefs& metadata);
  absl::Status CheckRefs(std::span<const uint32_t> refs) const;
  void ResolveRefs(std::span<const uint32_t> refs, std::vector<LabelView>& out) const;
  absl::Status CountText(size_t bytes);
  std::span<const uint32_t> RefsOf(uint32_t series) const;

  struct Part {
    uint32_t tag;
    std::string_view message;
  };

  storage::WriteBatch& batch_;
  RowDecoder rows_;
  const size_t max_text_bytes_;
  size_t text_bytes_ = 0;

  Buffer<Symbol> symbols_;
  Buffer<std::string_view> series_;
  Buffer<uint32_t> refs_;      // Of all series.
  Buffer<uint32_t> ref_ends_;  // By series number.
  Buffer<Part> parts_;         // The other fields of the current series.
  Buffer<Fingerprint> symbol_keys_;
  Buffer<uint32_t> exemplar_refs_;
  std::vector<LabelView> exemplar_labels_;
  absl::flat_hash_set<std::tuple<uint32_t, uint32_t, uint32_t, uint32_t>> seen_metadata_;
};

}  // namespace millrace::remote
