#pragma once

// From the addresses in the config file and in target files to the URLs that alerts go to.

#include <map>
#include <set>
#include <string>
#include <vector>

#include "notifier/settings.h"

namespace millrace::notifier {

// URLs, none of which holds a credential.
struct Targets {
  std::set<std::string> active;
  std::set<std::string> dropped;  // By relabel_configs.
};

// Adds the group's good addresses, and returns the error of the first bad one.
absl::Status AddTargets(const AlertmanagerSet& set, const TargetGroup& group, Targets& targets);

// Remembers what each target file last held. For one thread at a time.
class TargetFinder {
 public:
  // Returns the targets of each set. A file that cannot be read keeps its earlier targets, and sets
  // `problem`, as a bad address does.
  std::vector<Targets> Find(const Settings& settings, absl::Status& problem);

 private:
  struct File {
    std::string contents;
    std::vector<TargetGroup> groups;
  };

  static absl::Status Read(const std::string& path, TargetFileParser parse, File& file);

  std::map<std::string, File> files_;
};

}  // namespace millrace::notifier
