#include "notifier/settings.h"

#include "base/text.h"
#include "io/files.h"
#include "notifier/poster.h"
#include "notifier/targets.h"

namespace millrace::notifier {
namespace {

absl::Status ResolveAndCheckSet(const std::string& dir, AlertmanagerSet& set) {
  const auto resolve = [&dir](std::string& path) {
    if (!path.empty() && !path.starts_with('/') && !dir.empty()) path = io::JoinPath(dir, path);
  };
  Access& access = set.access;
  for (std::string* path : {&access.username.file, &access.credential.file, &access.tls.ca_file,
                            &access.tls.cert_file, &access.tls.key_file}) {
    resolve(*path);
  }
  for (auto& [name, value] : access.headers) resolve(value.file);
  for (std::string& pattern : set.file_patterns) resolve(pattern);

  Targets targets;
  for (const TargetGroup& group : set.static_groups) MR_TRY(AddTargets(set, group, targets));
  // Relabelling may still choose https.
  return CheckAccess(access, set.scheme == "https" || !set.target_rules.empty());
}

}  // namespace

absl::Status ResolveAndCheck(const std::string& dir, Settings& settings) {
  for (size_t i = 0; i < settings.sets.size(); ++i) {
    MR_TRY(Annotate(ResolveAndCheckSet(dir, settings.sets[i]),
                    Cat("entry ", i + 1, " of alertmanagers")));
  }
  return absl::OkStatus();
}

}  // namespace millrace::notifier
