#pragma once

// What the last plan leaves to the next one, also across a restart: which rules it had, and how
// far they have recorded.
//
// A longer offset takes a group back to steps that it has already recorded. Those must stay as they
// are, so each rule gets a floor: see RuleState::floor.

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "rules/plan/plan.h"

namespace millrace::rules {

class Roster {
 public:
  static constexpr const char* kKey = "roster";

  // Malformed bytes give an empty roster.
  static Roster Decode(std::string_view bytes);
  // Empty if there is nothing to remember.
  std::string Encode() const;

  std::vector<Identity> identities() const;
  // `plan` takes over at `now`. Sets the floor of each of its rules.
  void Replace(const Plan& plan, Timestamp now);

 private:
  struct Entry {
    Identity identity;
    uint64_t name;  // A hash.
    int64_t offset_ms;
    Timestamp floor;
  };

  std::vector<Entry> entries_;
  // By the hash of a name, the last time that a removed rule may have recorded.
  std::map<uint64_t, Timestamp> removed_;
};

}  // namespace millrace::rules
