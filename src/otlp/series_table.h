#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "otlp/attributes.h"
#include "otlp/settings.h"
#include "otlp/wire.h"
#include "storage/write.h"

namespace millrace::otlp {

inline constexpr std::string_view kTargetInfoName = "target_info";

// Which of a point's series one is. Only classic histograms and summaries have several.
enum class SeriesPart : uint8_t { kWhole, kSum, kCount, kBucket, kQuantile, kTargetInfo };

// Where in a request each series of a batch comes from. Names and attributes are translated only
// when the appender asks for a series' labels, which it does for those that it does not know.
class SeriesTable final : public storage::LabelSource {
 public:
  struct Scope {
    std::string_view resource;  // A Resource message.
    std::string_view scope;     // An InstrumentationScope message.
    std::string_view schema_url;
  };
  struct Metric {
    MetricHeader header;
    uint32_t scope;
  };
  struct Series {
    // The fields that hold the point's attributes. Their address tells one point from another.
    std::string_view attributes;
    FloatBits bound;  // The value of `le` or `quantile`.
    uint32_t metric;  // For target_info, any of its resource.
    SeriesPart part;
  };

  // Starts a request. `settings` must outlive its batch.
  void Reset(const Settings& settings);
  size_t capacity_bytes() const;

  absl::Status ReadLabels(uint32_t series_number, std::vector<LabelView>& out) const override;

  // Whether the resource has both an identity and something else to tell. One that cannot be
  // translated has, so that the appender reports why.
  absl::StatusOr<bool> HasTargetInfo(std::string_view resource) const;

  std::vector<Scope> scopes;
  Buffer<Metric> metrics;
  Buffer<Series> series;

 private:
  // Of several labels with one name, the highest rank wins. Attributes are joined.
  enum class Rank : uint8_t { kPromoted, kAttribute, kFixed };
  struct RankedLabel {
    LabelView label;
    Rank rank;
  };
  // The last result of a step. Series are asked for in order, so one entry is enough.
  template <typename Key, typename Value>
  struct Last {
    std::optional<Key> key;
    absl::Status status;
    Value value;
  };

  absl::Status AddLabel(LabelView attribute, Rank rank, std::vector<RankedLabel>& out) const;
  void AddIdentity(LabelsView resource, std::vector<RankedLabel>& out) const;
  absl::Status ReadResourceLabels(std::string_view resource, std::vector<RankedLabel>& out) const;
  absl::Status ReadScopeLabels(const Scope& scope, std::vector<RankedLabel>& out) const;
  absl::Status ReadStream(const Scope& scope, std::string_view& out) const;
  absl::Status ReadPointLabels(const Series& one, std::vector<LabelView>& out) const;
  absl::Status ReadTargetInfoLabels(std::string_view resource, std::vector<LabelView>& out) const;
  absl::Status Resolve(std::vector<LabelView>& attributes, std::vector<RankedLabel>& ranked,
                       std::vector<LabelView>& out) const;

  const Settings* settings_ = nullptr;
  mutable TextStore texts_;
  mutable std::vector<LabelView> attributes_;
  mutable std::vector<RankedLabel> ranked_;
  mutable Last<const char*, std::vector<RankedLabel>> resource_labels_;
  mutable Last<uint32_t, std::vector<RankedLabel>> scope_labels_;
  mutable Last<uint32_t, std::string_view> stream_;
  mutable Last<uint32_t, std::array<std::string_view, 4>> names_;  // By SeriesPart.
  mutable Last<const char*, std::vector<LabelView>> point_labels_;
};

}  // namespace millrace::otlp
