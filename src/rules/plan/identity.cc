#include "rules/plan/identity.h"

#include <algorithm>
#include <map>
#include <set>
#include <string_view>
#include <tuple>
#include <vector>

#include "base/text.h"

namespace millrace::rules {
namespace {

// What two must have in common, besides their kind.
struct Likeness {
  bool query = false;
  bool timing = false;
  bool file = false;
};

// The closest comes first.
constexpr Likeness kLikenesses[] = {{true, true, true},   {true, true, false},  {true, false, true},
                                    {true, false, false}, {false, false, true}, {}};

void PairAlike(Likeness likeness, std::span<Identity> current, std::span<const Identity> before,
               std::set<std::string>& taken) {
  struct Alike {
    std::vector<Identity*> current;
    std::vector<const Identity*> before;
  };
  std::map<std::tuple<std::string_view, uint64_t, uint64_t, uint64_t>, Alike> classes;
  const auto class_of = [&](const Identity& one) -> Alike& {
    return classes[{one.kind, likeness.query ? one.query : 0, likeness.timing ? one.timing : 0,
                    likeness.file ? one.file : 0}];
  };
  for (Identity& one : current) {
    if (one.key.empty()) class_of(one).current.push_back(&one);
  }
  for (const Identity& one : before) {
    if (!taken.contains(one.key)) class_of(one).before.push_back(&one);
  }
  for (const auto& [traits, alike] : classes) {
    // With only the kind in common, a choice among several would be a guess.
    const bool is_lone = alike.current.size() == 1 && alike.before.size() == 1;
    if (!likeness.query && !likeness.file && !is_lone) continue;
    for (size_t i = 0; i < std::min(alike.current.size(), alike.before.size()); ++i) {
      if (taken.insert(alike.before[i]->key).second) alike.current[i]->key = alike.before[i]->key;
    }
  }
}

}  // namespace

void InheritKeys(std::span<Identity> current, std::span<const Identity> before) {
  std::set<std::string> taken;
  for (const Likeness likeness : kLikenesses) {
    if (taken.size() < before.size()) PairAlike(likeness, current, before, taken);
  }
  for (const Identity& one : before) taken.insert(one.key);
  std::map<std::string_view, int> copies;
  for (Identity& one : current) {
    while (one.key.empty()) {
      const int copy = ++copies[one.kind];
      std::string key = copy == 1 ? one.kind : Cat(one.kind, " ", copy);
      if (taken.insert(key).second) one.key = std::move(key);
    }
  }
}

}  // namespace millrace::rules
