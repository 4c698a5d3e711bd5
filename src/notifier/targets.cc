#include "notifier/targets.h"

#include <glob.h>

#include <absl/strings/match.h>

#include "base/text.h"
#include "base/text_scan.h"
#include "http/net/url.h"
#include "io/files.h"

namespace millrace::notifier {
namespace {

std::string AlertsPath(std::string_view prefix) {
  std::string path;
  while (!prefix.empty()) {
    if (const std::string_view part = TakeUntil(prefix, '/'); !part.empty()) path += Cat("/", part);
  }
  return path + "/api/v2/alerts";
}

absl::StatusOr<std::string> UrlOf(LabelMap labels) {
  const std::string& address = labels["__address__"];
  const std::string& scheme = labels["__scheme__"];
  const std::string& path = labels["__alerts_path__"];
  if (absl::StrContains(address, '@'))
    return absl::InvalidArgumentError("a target may not hold a user or a password; use basic_auth");
  if (address.empty() || address.find_first_of("/?#") != address.npos) {
    return absl::InvalidArgumentError(
        "a target must be HOST:PORT; scheme and path_prefix give the rest of the URL");
  }
  if (scheme != "http" && scheme != "https")
    return absl::InvalidArgumentError(Cat("the scheme ", Quote(scheme), " is not http or https"));
  if (path.find_first_of("?#") != path.npos)
    return absl::InvalidArgumentError("a target's path may not have a query or a fragment");
  const std::string url = Cat(scheme, "://", address, path.starts_with('/') ? "" : "/", path);
  MR_TRY(Annotate(http::HttpUrl::Parse(url).status(), "a target"));
  return url;
}

std::vector<std::string> PathsMatching(const std::string& pattern) {
  glob_t found = {};
  std::vector<std::string> paths;
  if (glob(pattern.c_str(), 0, nullptr, &found) == 0)
    paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

}  // namespace

absl::Status AddTargets(const AlertmanagerSet& set, const TargetGroup& group, Targets& targets) {
  absl::Status status;
  for (const std::string& address : group.addresses) {
    LabelMap given = group.labels;
    given.emplace("__scheme__", set.scheme);
    given.emplace("__alerts_path__", AlertsPath(set.path_prefix));
    SetLabel(given, "__address__", address);
    LabelMap labels = given;
    const bool is_kept = Relabel(set.target_rules, labels);
    const absl::StatusOr<std::string> url = UrlOf(is_kept ? labels : given);
    if (url.ok()) (is_kept ? targets.active : targets.dropped).insert(*url);
    if (is_kept) status.Update(url.status());
  }
  return status;
}

std::vector<Targets> TargetFinder::Find(const Settings& settings, absl::Status& problem) {
  std::map<std::string, File> earlier = std::exchange(files_, {});
  std::vector<Targets> found;
  for (const AlertmanagerSet& set : settings.sets) {
    Targets& targets = found.emplace_back();
    for (const TargetGroup& group : set.static_groups)
      problem.Update(AddTargets(set, group, targets));
    for (const std::string& pattern : set.file_patterns) {
      for (const std::string& path : PathsMatching(pattern)) {
        File& file = files_.try_emplace(path, std::move(earlier[path])).first->second;
        absl::Status status = Read(path, settings.parse_target_file, file);
        for (TargetGroup group : file.groups) {
          group.labels["__meta_filepath"] = path;
          status.Update(AddTargets(set, group, targets));
        }
        problem.Update(Annotate(status, path));
      }
    }
  }
  return found;
}

absl::Status TargetFinder::Read(const std::string& path, TargetFileParser parse, File& file) {
  MR_ASSIGN(std::string contents, io::ReadFile(io::PosixFileSystem(), path));
  // A file is empty for a moment while it is rewritten in place.
  if (contents.empty() || contents == file.contents) return absl::OkStatus();
  MR_ASSIGN(file.groups, parse(contents));
  file.contents = std::move(contents);
  return absl::OkStatus();
}

}  // namespace millrace::notifier
