#include "cli/check_config.h"

#include <algorithm>
#include <iostream>

#include "base/log.h"
#include "base/text.h"
#include "cli/rules/rules_command.h"
#include "config/config_file.h"
#include "config/web_config_file.h"
#include "model/selector_text.h"

namespace millrace::cli {
namespace {

absl::Status CheckConfigFile(const std::string& path, const promql::ParseOptions& syntax) {
  MR_ASSIGN(const config::Config config, config::LoadConfig(path));
  MR_ASSIGN(const auto groups, config::LoadRuleFiles(config.rules, path, syntax));
  std::cout << path << " is valid.\n";
  if (config.retention.empty()) std::cout << "  It has no retention rule.\n";
  for (const db::RetentionRule& rule : config.retention) {
    std::cout << "  Keeps " << FormatSelector(rule.selector) << " for "
              << (rule.keep_ms == 0 ? "ever" : FormatDuration(rule.keep_ms))
              << (rule.priority == 0 ? "" : Cat(", with priority ", rule.priority)) << '\n';
  }
  for (const Selector& selector : config.series.drop)
    std::cout << "  Drops " << FormatSelector(selector) << '\n';
  for (const rules::GroupSpec& group : groups) {
    std::cout << "  Evaluates " << Quote(group.name) << " of " << group.file << " every "
              << FormatDuration(group.interval_ms)
              << (group.tenant.empty() ? "" : ", for the tenant " + group.tenant) << '\n';
  }
  return absl::OkStatus();
}

absl::Status CheckWebConfigFile(const std::string& path) {
  if (path.empty()) return absl::InvalidArgumentError("--web.config.file names no file");
  MR_TRY(config::WebConfigFile::Open(path).status());
  std::cout << path << " is valid.\n";
  return absl::OkStatus();
}

}  // namespace

ExitCode RunCheckConfig(CheckConfigCommand command) {
  std::ranges::move(command.flagged_files, std::back_inserter(command.config_files));
  if (command.config_files.empty() && command.web_config_files.empty())
    return FailUsage("check-config", "name a config file, or --web.config.file");
  ConfigureLog(LogLevel::kWarn, LogFormat::kLogfmt);
  ExitCode code = kExitOk;
  const auto report = [&code](const absl::Status& status) {
    if (!status.ok()) code = FailCommand("check-config", kExitFailed, status);
  };
  const promql::ParseOptions syntax = ParseOptionsWith(command.features);
  for (const std::string& path : command.config_files) report(CheckConfigFile(path, syntax));
  for (const std::string& path : command.web_config_files) report(CheckWebConfigFile(path));
  return code;
}

}  // namespace millrace::cli
