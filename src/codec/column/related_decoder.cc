#include <algorithm>

#include "codec/column/best_instructions.h"
#include "codec/column/related_column.h"
#include "codec/column/related_format.h"

namespace millrace::codec {
namespace {

constexpr size_t kKeptColumns = 12;
// The format's bound on the columns that one depends on, each counted as often as it is used.
constexpr size_t kMaxAncestors = 8;

void ReadSplitSteps(ByteReader& in, const uint16_t* changes, std::span<int64_t> steps) {
  size_t changing = 0;
  for (size_t i = 0; i < steps.size(); ++i) changing += changes[i];
  ColumnArray<int64_t> stored;
  ReadIntegerColumn(in, {stored.data(), changing});
  ReadIntegerColumn(in, {&stored[changing], steps.size() - changing});
  if (!in.ok()) return;
  size_t taken = 0;
  for (size_t i = 0; i < steps.size(); ++i) {
    steps[i] = stored[changes[i] != 0 ? taken : changing + i - taken];
    taken += changes[i];
  }
}

void ReadAgainst(Prediction& prediction, uint8_t form, double scale, ByteReader& in,
                 std::span<FloatBits> out) {
  const std::span<int64_t> steps = AsWritableSigned(out);
  steps[0] = in.Signed();
  if ((form & kHasSplitSteps) != 0) {
    ReadSplitSteps(in, &prediction.changes[1], steps.subspan(1));
  } else {
    ReadIntegerColumn(in, steps.subspan(1));
  }
  if (!in.ok()) return;
  uint64_t rest = 0;
  for (size_t i = 0; i < out.size(); ++i) out[i] = prediction.digits[i] + (rest += out[i]);
  ConvertDigits(out, scale);
  if ((form & kHasCorrections) == 0) return;
  const std::span<uint64_t> corrections(prediction.digits.data(), out.size());
  ReadIntegerColumn(in, AsWritableSigned(corrections));
  for (size_t i = 0; i < out.size(); ++i) out[i] += corrections[i];
}

}  // namespace

bool IsRelatedColumn(std::string_view bytes) {
  return !bytes.empty() && static_cast<FloatTag>(bytes[0]) == FloatTag::kRelated;
}

void RelatedDecoder::Read(Page page, ByteReader& in, size_t wanted, std::span<FloatBits> out) {
  if (!IsRelatedColumn(in.rest()) || out.empty()) return ReadFirstFloats(in, wanted, out);
  const size_t position = in.rest().data() - page.bytes.data();
  reads_left_ = kMaxAncestors;
  ReadRelated(page, in, out);
  if (in.ok()) Keep(page.id, position, kMaxAncestors - reads_left_, out);
}

void RelatedDecoder::ReadRelated(Page page, ByteReader& in, std::span<FloatBits> out) {
  const size_t position = in.rest().data() - page.bytes.data();
  in.Fixed<FloatTag>();
  Relatives relatives;
  unsigned uses = in.Fixed<uint8_t>();
  for (size_t i = 0; i < relatives.size() && uses % 4 != 0; ++i, uses /= 4)
    relatives[i] = {static_cast<RelativeUse>(uses % 4), in.Varint()};
  const auto form = in.Fixed<uint8_t>();
  const size_t exponent = form & ~(kHasCorrections | kHasSplitSteps);
  if (!in.ok() || uses != 0 || exponent >= kPowersOfTen.size()) return in.Fail();

  Prediction prediction(out.size());
  for (const auto [use, distance] : relatives) {
    if (use == RelativeUse::kNone) break;
    if (distance == 0 || distance > position) return in.Fail();
    const std::span<const FloatBits> values = Find(page, position - distance, out.size());
    if (values.empty()) return in.Fail();
    WithBestInstructions(
        [&, how = use] { prediction.Include(how, values, kPowersOfTen[exponent]); });
  }
  WithBestInstructions([&] { ReadAgainst(prediction, form, kPowersOfTen[exponent], in, out); });
}

std::span<const FloatBits> RelatedDecoder::Find(Page page, size_t position, size_t size) {
  if (reads_left_ == 0) return {};
  const size_t reads = --reads_left_;
  for (Kept& kept : kept_) {
    if (kept.position == position && kept.page == page.id && kept.values.size() == size) {
      // Whether a column is valid must not depend on what was read before.
      if (kept.ancestors > reads_left_) return {};
      reads_left_ -= kept.ancestors;
      kept.last_use = ++uses_;
      return kept.values;
    }
  }
  ColumnArray<FloatBits> storage;
  const std::span<FloatBits> values(storage.data(), size);
  ByteReader in(page.bytes.substr(position));
  if (IsRelatedColumn(in.rest())) {
    ReadRelated(page, in, values);
  } else {
    ReadFloatColumn(in, values);
  }
  return in.ok() ? Keep(page.id, position, reads - reads_left_, values)
                 : std::span<const FloatBits>();
}

std::span<const FloatBits> RelatedDecoder::Keep(uint64_t page, size_t position, size_t ancestors,
                                                std::span<const FloatBits> values) {
  Kept& kept = kept_.size() < kKeptColumns ? kept_.emplace_back()
                                           : *std::ranges::min_element(kept_, {}, &Kept::last_use);
  kept.page = page;
  kept.position = position;
  kept.ancestors = ancestors;
  kept.last_use = ++uses_;
  kept.values.clear();
  kept.values.append(values);
  return kept.values;
}

size_t RelatedDecoder::memory_bytes() const {
  size_t bytes = kept_.capacity() * sizeof(Kept);
  for (const Kept& kept : kept_) bytes += kept.values.capacity() * sizeof(FloatBits);
  return bytes;
}

}  // namespace millrace::codec
