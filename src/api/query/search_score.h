#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace millrace::api {

struct SearchStyle {
  bool jaro_winkler = false;  // Else a term must be a subsequence.
  double threshold = 0;
  bool case_sensitive = true;
};

// Rates names and values against the terms of a search, with the scores that Prometheus gives.
class SearchScorer {
 public:
  SearchScorer(std::span<const std::string_view> terms, SearchStyle style);

  // The best of the terms' scores, up to 1; nothing if none accepts `text`. With no terms, 1.
  std::optional<double> Score(std::string_view text) const;

 private:
  std::u32string Characters(std::string_view text) const;
  std::optional<double> Score(std::u32string_view term, std::u32string_view text) const;

  const SearchStyle style_;
  std::vector<std::u32string> terms_;
};

}  // namespace millrace::api
