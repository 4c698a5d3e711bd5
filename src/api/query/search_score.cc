#include "api/query/search_score.h"

#include <algorithm>
#include <clocale>
#include <cwctype>

#include "promql/parser/go_text.h"

namespace millrace::api {
namespace {

char32_t LowerCase(char32_t code) {
  static const locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  return unicode != nullptr ? towlower_l(code, unicode) : std::towlower(code);
}

// Matches each character of `term` as early as possible, from `start` on. A run of adjacent matches
// scores the square of its length. A skipped character costs 1 / text.size(), or half of that after
// the last match.
std::optional<double> PlacementScore(std::u32string_view term, std::u32string_view text,
                                     size_t start) {
  const double share = 1.0 / static_cast<double>(text.size());
  double score = 0;
  size_t end = 0;
  while (!term.empty()) {
    const size_t found = text.find(term[0], std::max(start, end));
    if (found == std::u32string_view::npos) return std::nullopt;
    const size_t run = std::ranges::mismatch(term, text.substr(found)).in1 - term.begin();
    score -= static_cast<double>(found - end) * share;
    score += static_cast<double>(run * run);
    end = found + run;
    term.remove_prefix(run);
  }
  return score - static_cast<double>(text.size() - end) * share * 0.5;
}

double SubsequenceScore(std::u32string_view term, std::u32string_view text) {
  constexpr double kBestInexactScore = 0.999;
  double best = 0;
  for (size_t start = text.find(term[0]); start != std::u32string_view::npos;
       start = text.find(term[0], start + 1)) {
    const std::optional<double> score = PlacementScore(term, text, start);
    if (!score) break;
    best = std::max(best, *score);
  }
  return best / static_cast<double>(term.size() * term.size()) * kBestInexactScore;
}

double JaroWinklerScore(std::u32string_view shorter, std::u32string_view longer) {
  if (shorter.size() > longer.size()) std::swap(shorter, longer);
  const size_t reach = std::max<size_t>(longer.size() / 2, 1) - 1;
  std::vector<bool> paired(longer.size());
  std::u32string common;
  for (size_t i = 0; i < shorter.size(); ++i) {
    const size_t end = std::min(i + reach + 1, longer.size());
    size_t j = i - std::min(i, reach);
    while (j < end && (paired[j] || longer[j] != shorter[i])) ++j;
    if (j == end) continue;
    paired[j] = true;
    common += shorter[i];
  }
  if (common.empty()) return 0;
  double misplaced = 0;
  for (size_t j = 0, next = 0; j < longer.size(); ++j) {
    if (paired[j] && longer[j] != common[next++]) ++misplaced;
  }
  const auto count = static_cast<double>(common.size());
  const auto part_of = [&](size_t size) { return count * (1.0 / static_cast<double>(size)); };
  const double jaro =
      (part_of(shorter.size()) + part_of(longer.size()) + (count - misplaced / 2) / count) / 3;
  const auto prefix = std::ranges::mismatch(shorter, longer).in1 - shorter.begin();
  return jaro + static_cast<double>(std::min<ptrdiff_t>(prefix, 4)) * 0.1 * (1 - jaro);
}

}  // namespace

SearchScorer::SearchScorer(std::span<const std::string_view> terms, SearchStyle style)
    : style_(style) {
  for (const std::string_view term : terms) {
    if (!term.empty()) terms_.push_back(Characters(term));
  }
}

std::optional<double> SearchScorer::Score(std::string_view text) const {
  if (terms_.empty()) return 1;
  const std::u32string characters = Characters(text);
  std::optional<double> best;
  for (const std::u32string& term : terms_) best = std::max(best, Score(term, characters));
  return best;
}

std::u32string SearchScorer::Characters(std::string_view text) const {
  std::u32string characters;
  characters.reserve(text.size());
  while (!text.empty()) {
    const Rune rune = FirstRune(text);
    characters += style_.case_sensitive ? rune.code : LowerCase(rune.code);
    text.remove_prefix(rune.size);
  }
  return characters;
}

std::optional<double> SearchScorer::Score(std::u32string_view term,
                                          std::u32string_view text) const {
  if (text.starts_with(term)) return 1;
  double score = 0;
  if (!style_.jaro_winkler) {
    score = SubsequenceScore(term, text);
  } else if (const size_t at = text.find(term); at != std::u32string_view::npos) {
    return 1 - 0.9 * static_cast<double>(at) / static_cast<double>(text.size() - term.size());
  } else if (style_.threshold > 0) {
    score = JaroWinklerScore(term, text);
  }
  return score > 0 && score >= style_.threshold ? std::optional(score) : std::nullopt;
}

}  // namespace millrace::api
