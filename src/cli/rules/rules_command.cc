#include "cli/rules/rules_command.h"

#include <algorithm>
#include <chrono>
#include <iostream>
#include <optional>

#include <simdjson.h>

#include "base/clock.h"
#include "cli/query/query_answer.h"
#include "cli/query/query_command.h"
#include "cli/query/query_output.h"
#include "cli/transfer/checkpoint_file.h"
#include "cli/transfer/progress_bar.h"
#include "cli/transfer/server_reply.h"
#include "config/rule_file.h"
#include "io/files.h"
#include "rules/plan/plan.h"

namespace millrace::cli {
namespace {

absl::StatusOr<std::vector<rules::GroupSpec>> ReadRuleFile(const std::string& path,
                                                           const promql::ParseOptions& options,
                                                           std::string& yaml) {
  MR_ASSIGN(yaml, io::ReadFile(io::PosixFileSystem(), path));
  auto groups = config::ParseRuleFile(yaml, {}, options);
  MR_TRY(Annotate(groups.status(), path));
  for (rules::GroupSpec& group : *groups) group.file = path;
  return groups;
}

ExitCode FailRules(const RulesCommand& command, ExitCode code, const absl::Status& why) {
  return FailCommand("rules " + command.action, code,
                     absl::UnknownError(EscapeControls(std::string(why.message()))));
}

ExitCode CheckRuleFiles(const RulesCommand& command) {
  ExitCode code = kExitOk;
  const rules::Options options = {.parse = ParseOptionsWith(command.features)};
  std::vector<rules::GroupSpec> all;
  for (const std::string& path : command.files) {
    std::string yaml;
    const auto groups = ReadRuleFile(path, options.parse, yaml);
    if (!groups.ok()) {
      code = FailRules(command, kExitFailed, groups.status());
      continue;
    }
    size_t count = 0;
    for (const rules::GroupSpec& group : *groups) count += group.rules.size();
    std::cout << path << " is valid, with " << count << (count == 1 ? " rule.\n" : " rules.\n");
    all.insert(all.end(), groups->begin(), groups->end());
  }
  const rules::Plan plan(std::move(all), {}, options, nullptr);
  for (const rules::Rule* rule : plan.recording()) {
    if (!rule->is_circular) continue;
    std::cout << rule->group.spec.file << ": " << Quote(rule->spec.name)
              << " may read its own results, so it is not mended or backfilled.\n";
  }
  return code;
}

// Sends the rule files to a route of the server.
class RuleSender {
 public:
  static absl::StatusOr<RuleSender> Create(const RulesCommand& command, std::string path) {
    RuleSender sender;
    sender.target_ = std::move(path);
    MR_ASSIGN(sender.client_, http::HttpClient::Create(command.client));
    // The server knows which features are on. This finds the other errors, with the file's name.
    const promql::ParseOptions any_syntax = {.features = {.experimental_functions = true,
                                                          .extended_range_selectors = true,
                                                          .fill_modifiers = true}};
    for (const std::string& file : command.files) {
      std::string yaml;
      MR_TRY(ReadRuleFile(file, any_syntax, yaml).status());
      http::AddParameter(sender.target_, "file[]", yaml + "\n");
    }
    http::AddParameter(sender.target_, "tenant", command.tenant);
    http::AddParameter(sender.target_, "whole_store", command.is_whole_store ? "true" : "");
    return sender;
  }

  const std::string& target() const { return target_; }

  // Calls `read` with the reply's data. It may throw if that has another shape.
  absl::Status Send(TimeRange times, absl::FunctionRef<void(simdjson::dom::element)> read,
                    std::optional<TimeRange> part = std::nullopt) const {
    std::string target = target_;
    http::AddParameter(target, "start", FormatTime(times.min));
    http::AddParameter(target, "end", FormatTime(times.max));
    if (part) {
      http::AddParameter(target, "part_start", FormatTime(part->min));
      http::AddParameter(target, "part_end", FormatTime(part->max));
    }
    MR_ASSIGN(const QueryReply reply, SendQuery(client_, target));
    simdjson::dom::parser parser;
    try {
      const simdjson::dom::element root = parser.parse(reply.body).value();
      if (root["status"].get_string().value() == "success") {
        read(root["data"].value());
        return absl::OkStatus();
      }
      const bool timed_out = root["errorType"].get_string().value() == "timeout";
      return {timed_out ? absl::StatusCode::kDeadlineExceeded : absl::StatusCode::kUnknown,
              ToAbsl(root["error"].get_string().value())};
    } catch (const simdjson::simdjson_error&) {
      return absl::UnknownError(DescribeOtherReply(reply.status, reply.body));
    }
  }

 private:
  http::HttpClient client_;
  std::string target_;
};

struct BackfillTotals {
  std::string store_id;
  uint64_t rules = 0;
  TimeRange work;
  uint64_t samples = 0;
  uint64_t refused = 0;
  uint64_t failed_steps = 0;
  std::string first_problem;

  void Add(simdjson::dom::element data) {
    store_id = data["storeId"].get_string().value();
    rules = data["rules"].get_uint64().value();
    work = {data["workStartMs"].get_int64().value(), data["workEndMs"].get_int64().value()};
    samples += data["samples"].get_uint64().value();
    refused += data["refusedSamples"].get_uint64().value();
    failed_steps += data["failedSteps"].get_uint64().value();
    if (first_problem.empty()) first_problem = data["firstProblem"].get_string().value();
  }
};

// Each request does all rules for one window of time, so one time says how far the work has come.
absl::Status BackfillInWindows(const RuleSender& sender, TimeRange times,
                               CheckpointFile& checkpoint, BackfillTotals& totals) {
  const auto add = [&](simdjson::dom::element data) { totals.Add(data); };
  MR_TRY(sender.Send(times, add, TimeRange{1, 0}));  // An empty part only asks what there is to do.
  const TimeRange work = totals.work;
  if (totals.rules == 0) return absl::InvalidArgumentError("the files have no recording rule");
  checkpoint.Load(totals.store_id);
  Timestamp next = work.min;
  if (checkpoint.Has("")) next = static_cast<Timestamp>(checkpoint.Get("").next[0]);
  ProgressBar bar;
  for (int64_t width_ms = kHourMs; next <= work.max;) {
    const TimeRange window = {next, std::min(next + width_ms - 1, work.max)};
    const auto began = std::chrono::steady_clock::now();
    absl::Status sent = sender.Send(times, add, window);
    if (absl::IsDeadlineExceeded(sent) && width_ms > kSecondMs) {
      width_ms /= 4;
      continue;
    }
    MR_TRY(Annotate(sent, Cat("stopped at ", FormatTime(next), "; run it again to resume")));
    const auto elapsed = std::chrono::steady_clock::now() - began;
    if (elapsed < std::chrono::seconds(1)) width_ms *= 4;
    if (elapsed > std::chrono::seconds(10)) width_ms = std::max(width_ms / 2, kSecondMs);
    next = window.max + 1;
    checkpoint.Set("", {{static_cast<uint64_t>(next)}});
    bar.Show(std::max(next, work.min) - work.min, work.max - work.min + 1,
             Cat(FormatTime(window.max), ", ", totals.samples, " samples"));
  }
  return absl::OkStatus();
}

ExitCode BackfillRules(const RulesCommand& command, const RuleSender& sender, TimeRange times) {
  CheckpointFile checkpoint(io::PosixFileSystem(), command.resume_dir,
                            Cat("rules ", rules::StableHash(sender.target()), " from ",
                                command.start, " to ", command.end, " at ", command.client.url),
                            /*dry_run=*/false);
  BackfillTotals totals;
  const absl::Status status = BackfillInWindows(sender, times, checkpoint, totals);
  checkpoint.Close(status.ok());
  if (!status.ok()) return FailRules(command, kExitFailed, status);
  std::cout << "Wrote " << totals.samples << " samples, from " << FormatTime(totals.work.min)
            << " to " << FormatTime(times.max) << ".\n";
  if (totals.refused + totals.failed_steps == 0) return kExitOk;
  return FailRules(
      command, kExitSomeRefused,
      absl::UnknownError(Cat(totals.failed_steps, " steps failed, and ", totals.refused,
                             " samples were refused. The first: ", totals.first_problem)));
}

std::string DescribeFiring(simdjson::dom::element firing) {
  std::vector<LabelView> labels;
  const simdjson::dom::object fields = firing["labels"].get_object().value();
  for (const auto [name, value] : fields) {
    if (name != "alertname") labels.push_back({name, value.get_string().value()});
  }
  std::string_view end;
  if (firing["resolvedAt"].get(end) != simdjson::SUCCESS) end = "the end                 ";
  return Cat("  ", firing["firedAt"].get_string().value(), " to ", end, "  ", FormatLabels(labels));
}

ExitCode BacktestRules(const RulesCommand& command, const RuleSender& sender, TimeRange times) {
  ExitCode code = kExitOk;
  size_t alerts = 0;
  absl::Status status = sender.Send(times, [&](simdjson::dom::element data) {
    const simdjson::dom::array all = data["rules"].get_array().value();
    for (const simdjson::dom::element rule : all) {
      const std::string name = Cat(rule["name"].get_string().value(), " of the group ",
                                   Quote(rule["group"].get_string().value()));
      if (const uint64_t failed = rule["failedSteps"].get_uint64().value(); failed > 0) {
        code = FailRules(command, kExitSomeRefused,
                         absl::UnknownError(Cat(name, " failed at ", failed, " steps, first ",
                                                rule["firstProblem"].get_string().value())));
      }
      if (rule["type"].get_string().value() != "alerting") continue;
      ++alerts;
      const simdjson::dom::array firings = rule["firings"].get_array().value();
      const size_t count = firings.size();
      std::cout << EscapeControls(name)
                << (count == 0   ? " never fired"
                    : count == 1 ? " fired once"
                                 : Cat(" fired ", count, " times"))
                << '\n';
      for (const simdjson::dom::element firing : firings)
        std::cout << EscapeControls(DescribeFiring(firing)) << '\n';
    }
  });
  if (status.ok() && alerts == 0) status = absl::InvalidArgumentError("the files have no alert");
  return status.ok() ? code : FailRules(command, kExitFailed, status);
}

absl::StatusOr<TimeRange> ReadRulesRange(const RulesCommand& command) {
  if (command.start.empty()) return absl::InvalidArgumentError("--start is required");
  const Timestamp now = SystemClock().NowMs();
  MR_ASSIGN(const Timestamp start, ReadTimeFlag("--start", command.start, now));
  MR_ASSIGN(const Timestamp end, ReadTimeFlag("--end", command.end, now));
  if (start < 0) return absl::InvalidArgumentError("--start is before 1970");
  if (start > std::min(end, now))
    return absl::InvalidArgumentError("--start is after --end, or in the future");
  return TimeRange{start, std::min(end, now)};
}

}  // namespace

promql::ParseOptions ParseOptionsWith(const std::vector<std::string>& features) {
  promql::ParseOptions options;
  for (const std::string& name : features) options.features.Enable(name);
  return options;
}

ExitCode RunRules(const RulesCommand& command) {
  if (command.action == "check") return CheckRuleFiles(command);
  const absl::StatusOr<TimeRange> times = ReadRulesRange(command);
  if (!times.ok()) return FailRules(command, kExitUsage, times.status());
  const bool backfills = command.action == "backfill";
  const absl::StatusOr<RuleSender> sender = RuleSender::Create(
      command, backfills ? "/api/v1/admin/rules/backfill" : "/api/v1/rules/backtest");
  if (!sender.ok()) return FailRules(command, kExitFailed, sender.status());
  return backfills ? BackfillRules(command, *sender, *times)
                   : BacktestRules(command, *sender, *times);
}

}  // namespace millrace::cli
