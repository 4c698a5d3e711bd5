#include "cli/help/suggestion.h"

#include <algorithm>
#include <numeric>

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>

namespace millrace::cli {
namespace {

constexpr size_t kMaxSuggestions = 3;

// Dots, dashes and letter case are what people get wrong most, so they do not count.
std::string LettersOf(std::string_view name) {
  std::string letters;
  for (const char c : name) {
    if (absl::ascii_isalnum(c)) letters += absl::ascii_tolower(c);
  }
  return letters;
}

// Insertions, deletions, replacements, and swaps of neighbours.
size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> older(b.size() + 1);
  std::vector<size_t> old(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + (a[i - 1] != b[j - 1] ? 1 : 0)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], older[j - 2] + 1);
      }
    }
  }
  return row.back();
}

// Returns the names nearest to `word` if they are within a few edits, or else those that contain
// it.
std::vector<std::string> NamesLike(std::string_view word, const std::vector<std::string>& names) {
  const std::string typed = LettersOf(word);
  size_t least = std::min<size_t>((typed.size() + 1) / 4, 3);
  std::vector<std::string> nearest;
  std::vector<std::string> containing;
  for (const std::string& name : names) {
    const std::string letters = LettersOf(name);
    if (typed.size() > 2 && letters.find(typed) != std::string::npos) containing.push_back(name);
    const size_t edits = EditDistance(typed, letters);
    if (edits < least) nearest.clear();
    if (edits <= least) nearest.push_back(name);
    least = std::min(least, edits);
  }
  if (nearest.empty()) nearest = std::move(containing);
  nearest.resize(std::min(nearest.size(), kMaxSuggestions));
  return nearest;
}

std::string DidYouMean(std::string_view word, const std::vector<std::string>& names) {
  const std::vector<std::string> likely = NamesLike(word, names);
  return likely.empty() ? "" : Cat(" Did you mean ", absl::StrJoin(likely, " or "), "?");
}

// The first long name of each flag.
std::vector<std::string> LongNames(const CommandSpec& command) {
  std::vector<std::string> names = {"--help"};
  for (const FlagSpec& flag : command.flags) {
    const auto is_long = [](const std::string& name) { return name.starts_with("--"); };
    const auto name = std::ranges::find_if(flag.names, is_long);
    if (name != flag.names.end()) names.push_back(*name);
  }
  return names;
}

std::string ExplainFlag(const CommandSpec& program, const std::string& given,
                        const std::string& flag) {
  const CommandSpec* scope = &program;
  std::vector<std::string> owners;
  for (const CommandSpec& command : program.commands) {
    if (command.name == given) scope = &command;
    if (std::ranges::count(LongNames(command), flag) > 0) owners.push_back(command.name);
  }
  if (std::ranges::count(owners, given) > 0 || (given.empty() && !owners.empty())) {
    return Cat("The command comes first: ", program.name, " ", given.empty() ? owners[0] : given,
               " ", flag);
  }
  std::string hint = DidYouMean(flag, LongNames(*scope));
  if (hint.empty() && !owners.empty()) hint = Cat(" It is for ", absl::StrJoin(owners, ", "), ".");
  return Cat("Unknown flag ", Quote(flag), ".", hint);
}

}  // namespace

std::string ExplainUnknownWords(const CommandSpec& program, const std::string& command,
                                const std::vector<std::string>& unknown) {
  if (command.empty() && !unknown.empty() && !unknown[0].starts_with('-')) {
    std::vector<std::string> names;
    names.reserve(program.commands.size());
    for (const CommandSpec& known : program.commands) names.push_back(known.name);
    return Cat("Unknown command ", Quote(unknown[0]), ".", DidYouMean(unknown[0], names), "\n");
  }
  std::string lines;
  for (const std::string& word : unknown) {
    if (!word.starts_with('-') || word == "-" || word == "--") continue;
    lines += ExplainFlag(program, command, word.substr(0, word.find('='))) + "\n";
  }
  return lines;
}

}  // namespace millrace::cli
