#pragma once

// Finds each rule, or each group, again in another set of them, so that it keeps its own state
// however the files are ordered, renamed or edited.

#include <cstdint>
#include <span>
#include <string>

namespace millrace::rules {

struct Identity {
  std::string kind;  // Only those of one kind can be the same.
  // Hashes that tell apart those of one kind.
  uint64_t query = 0;
  uint64_t timing = 0;
  uint64_t file = 0;

  std::string key;
};

// Gives each of `current` the key of the one in `before` that is most like it, or else a key that
// none of either has. Order decides only among those that are equally alike.
void InheritKeys(std::span<Identity> current, std::span<const Identity> before);

}  // namespace millrace::rules
