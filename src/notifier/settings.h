#pragma once

// The `alerting` key of the config file.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "http/client/client_access.h"
#include "model/labels.h"
#include "notifier/relabel.h"

namespace millrace::notifier {

// A text, or the file that holds it. The file is read for each request, so it can be rotated.
struct Secret {
  bool empty() const { return text.empty() && file.empty(); }

  std::string text;
  std::string file;
};

// How to talk to an Alertmanager.
struct Access {
  int64_t timeout_ms = 10'000;
  std::string scheme;  // Of the Authorization header; empty for none.
  Secret username;     // If the scheme is Basic.
  Secret credential;   // The password or the token.
  std::vector<std::pair<std::string, Secret>> headers;
  http::ClientAccess tls = {.names_yaml_keys = true};
  bool follows_redirects = true;
  bool uses_proxy_variables = false;  // A proxy would see the alerts and their credentials.
};

struct TargetGroup {
  std::vector<std::string> addresses;
  LabelMap labels;
};

// An entry of `alertmanagers`.
struct AlertmanagerSet {
  std::string scheme = "http";
  std::string path_prefix;
  Access access;
  std::vector<TargetGroup> static_groups;
  std::vector<std::string> file_patterns;
  std::vector<RelabelRule> target_rules;
  std::vector<RelabelRule> alert_rules;
};

using TargetFileParser = absl::StatusOr<std::vector<TargetGroup>> (*)(std::string_view contents);

struct Settings {
  Labels external_labels;
  std::vector<RelabelRule> alert_rules;
  std::vector<AlertmanagerSet> sets;
  TargetFileParser parse_target_file = nullptr;  // Needed if a set has file patterns.
};

// Makes relative paths start at `dir`, and checks that the credentials and certificates can be read
// and that the static targets give URLs.
absl::Status ResolveAndCheck(const std::string& dir, Settings& settings);

}  // namespace millrace::notifier
