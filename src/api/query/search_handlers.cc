// The search routes, which serve autocompletion.

#include <algorithm>

#include <absl/strings/numbers.h>

#include "api/json_object.h"
#include "api/query/query_call.h"
#include "api/query/query_parameters.h"
#include "api/query/search_score.h"
#include "base/text.h"
#include "promql/parser/go_text.h"
#include "storage/lookup.h"

namespace millrace::api {
namespace {

enum class SearchOrder { kAscending, kDescending, kBestFirst };

struct SearchTarget {
  std::string_view route;
  std::string_view values_of;  // Empty for label names.
  std::string_view key;        // The JSON key of the text in a result.
};

struct Search {
  TimeRange range;
  std::vector<Selector> selectors;
  std::vector<std::string_view> terms;
  SearchStyle style;
  SearchOrder order = SearchOrder::kAscending;
  bool include_score = false;
  size_t limit = 0;
  size_t batch_size = 0;
};

struct SearchHit {
  std::string_view text;
  double score;
};

absl::Status BadSearchParameter(const Parameters& parameters, std::string_view name,
                                std::string_view rule) {
  return absl::InvalidArgumentError(
      Cat("invalid ", name, " ", promql::GoQuote(parameters.Get(name)), rule));
}

absl::StatusOr<bool> ReadSearchSwitch(const Parameters& parameters, std::string_view name,
                                      bool value) {
  const std::string_view text = parameters.Get(name);
  if (text.empty() || absl::SimpleAtob(ToAbsl(text), &value)) return value;
  return BadSearchParameter(parameters, name, ": must be boolean");
}

absl::StatusOr<size_t> ReadSearchCount(const Parameters& parameters, std::string_view name,
                                       size_t if_absent) {
  if (parameters.Get(name).empty()) return if_absent;
  if (const int64_t count = ParseInteger(parameters.Get(name)).value_or(0); count > 0) return count;
  return BadSearchParameter(parameters, name, ": must be a positive integer");
}

absl::StatusOr<SearchStyle> ReadSearchStyle(const Parameters& parameters) {
  const std::string_view threshold = parameters.Get("fuzz_threshold");
  const int64_t percent = threshold.empty() ? 0 : ParseInteger(threshold).value_or(-1);
  if (percent < 0 || percent > 100) {
    return BadSearchParameter(parameters, "fuzz_threshold", ": must be 0-100");
  }
  const std::string_view algorithm = parameters.Get("fuzz_alg");
  if (!algorithm.empty() && algorithm != "subsequence" && algorithm != "jarowinkler") {
    return absl::InvalidArgumentError(Cat("unsupported fuzz_alg ", promql::GoQuote(algorithm),
                                          ": must be one of [subsequence jarowinkler]"));
  }
  MR_ASSIGN(const bool case_sensitive, ReadSearchSwitch(parameters, "case_sensitive", true));
  return SearchStyle{algorithm == "jarowinkler", static_cast<double>(percent) / 100,
                     case_sensitive};
}

absl::StatusOr<SearchOrder> ReadSearchOrder(const Parameters& parameters, std::string_view route) {
  const std::string_view by = parameters.Get("sort_by");
  const std::string_view direction = parameters.Get("sort_dir");
  if (!direction.empty() && (by.empty() || by == "score")) {
    return absl::InvalidArgumentError(by.empty() ? "sort_dir is only valid when sort_by is set"
                                                 : "sort_dir is not supported for sort_by=score");
  }
  if (!direction.empty() && direction != "asc" && direction != "dsc") {
    return BadSearchParameter(parameters, "sort_dir", R"(: must be "asc" or "dsc")");
  }
  if (by == "score") {
    if (!parameters.GetAll("search[]").empty()) return SearchOrder::kBestFirst;
    return absl::InvalidArgumentError("sort_by=score requires search[] to be set");
  }
  if (!by.empty() && by != "alpha") {
    return BadSearchParameter(parameters, "sort_by",
                              Cat(" for ", route, R"(: must be "alpha" or "score")"));
  }
  return direction == "dsc" ? SearchOrder::kDescending : SearchOrder::kAscending;
}

absl::StatusOr<Search> ReadSearch(const QueryCall& call, std::string_view route) {
  constexpr size_t kMaxTerms = 32;
  constexpr size_t kDefaultCount = 100;
  const Parameters& parameters = call.parameters;
  Search search = {.terms = parameters.GetAll("search[]")};
  MR_ASSIGN(search.range.min, ReadTimeOr(parameters, "start", call.request.now - kHourMs));
  MR_ASSIGN(search.range.max, ReadTimeOr(parameters, "end", call.request.now));
  if (search.range.empty()) {
    return absl::InvalidArgumentError("end timestamp must not be before start timestamp");
  }
  MR_ASSIGN(search.selectors, ReadNarrowSelectors(parameters));
  if (search.terms.size() > kMaxTerms) {
    return absl::InvalidArgumentError(
        Cat("too many search[] terms: got ", search.terms.size(), ", maximum is ", kMaxTerms));
  }
  MR_ASSIGN(search.style, ReadSearchStyle(parameters));
  MR_ASSIGN(search.include_score, ReadSearchSwitch(parameters, "include_score", false));
  MR_ASSIGN(search.order, ReadSearchOrder(parameters, route));
  const size_t max_limit =
      call.options.max_search_limit == 0 ? SIZE_MAX : call.options.max_search_limit;
  MR_ASSIGN(search.limit, ReadSearchCount(parameters, "limit", std::min(kDefaultCount, max_limit)));
  if (search.limit > max_limit) {
    return absl::InvalidArgumentError(Cat("limit ", search.limit,
                                          " exceeds the configured maximum (", max_limit,
                                          ", see --web.search.max-limit)"));
  }
  MR_ASSIGN(search.batch_size, ReadSearchCount(parameters, "batch_size", kDefaultCount));
  return search;
}

// Keeps the `count` best. Of equal scores, the first by name wins.
void KeepBestHits(std::vector<SearchHit>& hits, size_t count) {
  std::ranges::stable_sort(hits, std::greater(), &SearchHit::score);
  if (hits.size() > count) hits.resize(count);
}

// Returns at most limit + 1 hits. The extra one shows that there are more.
absl::StatusOr<std::vector<SearchHit>> FindHits(std::span<const std::string> texts,
                                                const Search& search,
                                                const storage::ReadContext& context) {
  const SearchScorer scorer(search.terms, search.style);
  std::vector<SearchHit> hits;
  for (size_t i = 0; i < texts.size(); ++i) {
    if (hits.size() > search.limit && search.order != SearchOrder::kBestFirst) break;
    MR_TRY(context.Check());
    const std::string& text =
        texts[search.order == SearchOrder::kDescending ? texts.size() - 1 - i : i];
    if (const std::optional<double> score = scorer.Score(text)) hits.push_back({text, *score});
    if (hits.size() / 2 > search.limit) KeepBestHits(hits, search.limit + 1);
  }
  if (search.order == SearchOrder::kBestFirst) KeepBestHits(hits, search.limit + 1);
  return hits;
}

void AddMetadata(JsonObject& json, std::string_view family,
                 std::span<const MetricMetadata> metadata) {
  const auto found = std::ranges::lower_bound(metadata, family, {}, &MetricMetadata::family);
  if (found == metadata.end() || found->family != family) return;
  json.Text("type", ApiNameOf(found->type));
  if (!found->help.empty()) json.Text("help", found->help);
  if (!found->unit.empty()) json.Text("unit", found->unit);
}

absl::Status AnswerSearch(const QueryCall& call, const SearchTarget& target,
                          std::span<const MetricMetadata> metadata = {}) {
  MR_ASSIGN(const Search search, ReadSearch(call, target.route));
  storage::LabelLookup lookup = {.values_of = target.values_of, .range = search.range};
  if (search.terms.empty() && search.order == SearchOrder::kAscending)
    lookup.limit = search.limit + 1;
  MR_ASSIGN(const auto texts,
            storage::LookUpUnion(call.source, search.selectors, lookup, call.context));
  MemoryReservation reservation(call.context.memory);
  MR_TRY(reservation.Grow(storage::TextsBytes(texts)));
  call.progress.NoteMemory(call.context.memory);
  MR_ASSIGN(const std::vector<SearchHit> hits, FindHits(texts, search, call.context));

  const auto hit_json = [&](const SearchHit& hit) {
    JsonObject json = JsonObject().Text(target.key, hit.text);
    if (search.include_score) json.Json("score", promql::GoPlainFloat(hit.score));
    AddMetadata(json, hit.text, metadata);
    return json;
  };
  call.out.SetContentType("application/x-ndjson; charset=utf-8");
  std::span<const SearchHit> rest(hits.data(), std::min(hits.size(), search.limit));
  do {
    const auto batch = rest.first(std::min(rest.size(), search.batch_size));
    MR_TRY(call.out.Write(JsonObject().Json("results", JsonList(batch, hit_json)).json() + "\n"));
    rest = rest.subspan(batch.size());
  } while (!rest.empty());
  return call.out.Write(
      JsonObject().Text("status", "success").Bool("has_more", hits.size() > search.limit).json() +
      "\n");
}

}  // namespace

absl::Status AnswerMetricNameSearch(const QueryCall& call) {
  MR_ASSIGN(const bool describe, ReadSearchSwitch(call.parameters, "include_metadata", false));
  std::vector<MetricMetadata> metadata;
  MemoryReservation reservation(call.context.memory);
  if (describe) {
    MR_ASSIGN(metadata, call.source.ReadMetadata(call.context));
    MR_TRY(reservation.Grow(storage::MetadataBytes(metadata)));
  }
  return AnswerSearch(call, {"metric_names", kMetricNameLabel, "name"}, metadata);
}

absl::Status AnswerLabelNameSearch(const QueryCall& call) {
  return AnswerSearch(call, {"label_names", "", "name"});
}

absl::Status AnswerLabelValueSearch(const QueryCall& call) {
  const std::string_view label = call.parameters.Get("label");
  if (label.empty()) return absl::InvalidArgumentError(R"(missing required parameter "label")");
  return AnswerSearch(call, {"label_values", label, "value"});
}

}  // namespace millrace::api
