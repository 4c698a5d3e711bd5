#include "cli/flags/client_flags.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>

#include "storage/dedup/dropped_labels.h"

namespace millrace::cli {

void AddAccessFlags(FlagGroup flags, const std::string& prefix, http::ClientOptions& client) {
  http::ClientAccess& access = client.access;
  access.flag_prefix = prefix;
  access.variable_prefix = Cat("MILLRACE_", absl::AsciiStrToUpper(prefix));
  std::ranges::replace(access.variable_prefix, '.', '_');

  const auto add = [&](const char* name, const char* kind, std::string& target,
                       const std::string& help) {
    flags.AddText(Cat("--", prefix, name).c_str(), kind, target, help.c_str());
  };
  const std::string or_set = Cat("; or set ", access.variable_prefix);
  add("bearer-token-file", "FILE", access.bearer_token_file,
      Cat("Holds a bearer token", or_set, "BEARER_TOKEN"));
  add("username", "NAME", access.username, Cat("The user for basic auth", or_set, "USERNAME"));
  add("password-file", "FILE", access.password_file,
      Cat("Holds the user's password", or_set, "PASSWORD"));
  add("tls.ca-file", "FILE", access.ca_file,
      "The CAs that may have signed the server's certificate; by default the system's");
  add("tls.cert-file", "FILE", access.cert_file, "A client certificate");
  add("tls.key-file", "FILE", access.key_file, "The client certificate's key");
  add("tls.server-name", "NAME", access.server_name,
      "The name in the server's certificate, if it is not the URL's host");
  flags.AddSwitch(Cat("--", prefix, "tls.insecure-skip-verify").c_str(),
                  access.insecure_skip_verify, "Take any certificate from the server");
}

namespace {

void AddClientFlags(FlagGroup flags, http::ClientOptions& client) {
  flags.AddText("--url", "URL", client.url, "The server, with its path prefix if it has one");
  flags.Add("--timeout", kTimeout, client.timeout_ms, "How long the server may be silent");
  AddAccessFlags(flags, "", client);
}

void AddFileFlags(FlagGroup flags, ImportCommand& command) {
  auto& parameters = command.parameters;
  flags.AddText("--format", "arrow|csv|openmetrics|prometheus|json|influx", command.format,
                "By default by extension or content");
  flags.AddText("--metric", "NAME", parameters["metric"], "The metric of rows without a __name__");
  flags.AddText("--time-column,--time_column", "NAME", parameters["time_column"],
                "The column of times, if it has no usual name such as timestamp");
  flags.AddText("--value-column,--value_column", "NAME", parameters["value_column"],
                "The column of values, if it is not named value");
  auto& lists = command.repeated_parameters;
  flags.AddRepeated("--label-column", "NAME", lists["label_column"],
                    "A column that is a label; may be repeated");
  flags.AddRepeated("--reading-column", "NAME", lists["reading_column"],
                    "A column that holds a series of its own; may be repeated");
  flags.AddRepeated("--skip-column", "NAME", lists["skip_column"],
                    "A column to leave out, by name or number; may be repeated");
  flags.AddText("--time-zone", "ZONE", parameters["time_zone"],
                "Of times that have none, as in Europe/Berlin or +02:00; by default UTC");
  flags.AddText("--time-unit,--time_unit", "s|ms|us|ns|days", parameters["time_unit"],
                "The unit of times that are numbers; days are a spreadsheet's");
  flags.AddText("--date-order,--date_order", "dmy|mdy|ymd", parameters["date_order"],
                "What a date such as 03/04/2026 means");
  flags.AddText("--decimal", "point|comma", parameters["decimal"], "The decimal mark of values");
  flags.AddText("--charset", "NAME", parameters["charset"],
                "The encoding of text that is not UTF-8, such as utf-16 or windows-1252");
  flags.AddSwitch("--strict", command.strict,
                  "Stop at a breach of OpenMetrics 1.0, or at a last CSV line without its end");
  flags.AddSwitch("--allow-overwrites", command.allow_overwrites,
                  "Let a later row or file replace a row of the same series and time");
}

absl::Status CheckRelabeledName(std::string_view name) {
  if (!name.empty() && name != kMetricNameLabel && IsValidUtf8(name)) return absl::OkStatus();
  return absl::InvalidArgumentError(Cat("no label named ", Quote(name), " can be changed"));
}

void AddSelectionFlags(FlagGroup flags, std::vector<std::string>& selectors, std::string& start,
                       std::string& end) {
  flags.AddRepeated("--match", "SELECTOR", selectors, "May be repeated; by default every series");
  flags.AddText("--start", "TIME", start, "RFC 3339 or Unix seconds; included");
  flags.AddText("--end", "TIME", end, "RFC 3339 or Unix seconds; included");
}

void AddRemoteFlags(FlagGroup flags, RemoteImportOptions& remote) {
  flags.AddText("--from", "URL", remote.source.url,
                "Copy from VictoriaMetrics or from a server of remote read, in place of a PATH");
  AddSelectionFlags(flags, remote.selectors, remote.start, remote.end);
  flags.Add("--window", kPositiveDuration, remote.window_ms,
            "The most time that one request copies; an import resumes at a window's start");
  flags.Add("--from.timeout", kTimeout, remote.source.timeout_ms,
            "How long that server may be silent or unreachable");
}

void AddRelabelingFlags(FlagGroup& flags, formats::Relabeling& relabeling) {
  flags.AddRepeated(
      "--add-label", "NAME=VALUE", "Add a label to each series that lacks it; may be repeated",
      [&](const std::string& text) {
        const size_t sign = text.find('=');
        if (sign == std::string::npos || sign + 1 == text.size() || !IsValidUtf8(text)) {
          return absl::InvalidArgumentError(Cat(Quote(text), " is not NAME=VALUE"));
        }
        relabeling.added[text.substr(0, sign)] = text.substr(sign + 1);
        return CheckRelabeledName(text.substr(0, sign));
      });
  flags.AddRepeated("--drop-label", "NAME", "Remove a stored or external label; may be repeated",
                    [&](const std::string& name) {
                      if (name.find('=') != std::string::npos)
                        return absl::InvalidArgumentError("an import takes a name without a value");
                      relabeling.dropped.insert(name);
                      return CheckRelabeledName(name);
                    });
}

void AddHistoryFlags(FlagGroup flags, HistoryImportOptions& options) {
  AddRelabelingFlags(flags, options.relabeling);
  flags.AddSwitch("--join-series", options.join_series,
                  "Let an added or dropped label merge series");
  flags.AddSwitch("--dry-run", options.dry_run,
                  "Read and check all, show some labels, store nothing");
  flags.Add("--max-samples-per-second", kAnyCount, options.max_samples_per_second,
            "Limit the rate, to leave room for live writes; 0 has no limit");
  flags.AddText("--resume-dir", "DIR", options.resume_dir,
                "For the checkpoint of blocks and --from; by default ~/.local/state/millrace");
}

absl::StatusOr<double> ParseTolerance(std::string_view text) {
  if (double part = 0; absl::SimpleAtod(ToAbsl(text), &part) && part >= 0 && part < 1) return part;
  return absl::InvalidArgumentError(Cat(Quote(text), " is not a number from 0 to below 1"));
}

constexpr ValueKind<double> kTolerance = {"PART", ParseTolerance,
                                          [](double part) { return Cat(part); }};

}  // namespace

void AddImportFlags(CLI::App& importing, ImportCommand& command) {
  AddClientFlags({importing, "Server"}, command.client);
  AddFileFlags({importing, "Files"}, command);
  AddRemoteFlags({importing, "From another server"}, command.remote);
  AddAccessFlags({importing, "Access to that server"}, "from.", command.remote.source);
  AddHistoryFlags({importing, "Labels and pace"}, command.history);
}

void AddExportFlags(CLI::App& exporting, ExportCommand& command) {
  AddClientFlags({exporting, "Server"}, command.client);
  AddSelectionFlags({exporting, "Selection"}, command.selectors, command.start, command.end);
  FlagGroup output(exporting, "Output");
  output.AddText("-o,--output", "PATH", command.output,
                 "A file; - for standard output; or DIR/ for an Arrow file a metric");
  output.AddText("--format", "arrow|arrow-file|csv|openmetrics|blocks", command.format,
                 "By default by the extension");
  output.AddSwitch("--lossy", command.lossy, "Leave out what the format cannot hold");
  FlagGroup labels(exporting, "Labels");
  labels.AddSwitch("--dedup", command.dedup, "Join the replicas of a pair, as queries do");
  labels.AddRepeated("--drop-label", "NAME[=VALUE]",
                     "Remove a label; may be repeated. Replicas are joined, and any other series "
                     "that would become equal are refused",
                     [&](const std::string& text) {
                       command.dropped_labels.push_back(text);
                       return storage::DroppedLabel::Parse(text).status();
                     });
  FlagGroup blocks(exporting, "Prometheus blocks");
  blocks.Add("--block-duration", kPositiveDuration, command.block_duration_ms,
             "The span of a block: a multiple of 2h");
  blocks.AddSwitch("--start-timestamps", command.keep_start_times,
                   "Keep them, which needs Prometheus 3.11, or 3.14 for histograms");
}

void AddCompareFlags(CLI::App& comparing, CompareCommand& command) {
  FlagGroup when(comparing, "Time");
  when.AddText("--start", "TIME", command.start,
               "RFC 3339, Unix seconds, or a duration ago; for queries by default 1h before --end");
  when.AddText("--end", "TIME", command.end, "Likewise; for queries by default 5m ago");
  when.Add("--timeout", kTimeout, command.timeout_ms, "How long a store may be silent or busy");
  FlagGroup samples(comparing, "Samples");
  samples.AddRepeated("--match", "SELECTOR", command.selectors,
                      "May be repeated; by default every series");
  AddRelabelingFlags(samples, command.relabeling);
  samples.Add("--window", kPositiveDuration, command.window_ms,
              "The most time that one request reads");
  samples.Add("--max-differences", kAnyCount, command.max_differences,
              "How many are shown; all are counted");
  FlagGroup queries(comparing, "Queries");
  queries.AddRepeated("--var", "NAME=VALUE", "Set a dashboard's variable; may be repeated",
                      [&](const std::string& text) {
                        const size_t sign = text.find('=');
                        if (sign == std::string::npos)
                          return absl::InvalidArgumentError(Cat(Quote(text), " is not NAME=VALUE"));
                        command.variables[text.substr(0, sign)].push_back(text.substr(sign + 1));
                        return absl::OkStatus();
                      });
  queries.AddOptional("--step", kPositiveDuration, command.step_ms,
                      "By default whole minutes, for about 60 steps");
  queries.Add("--tolerance", kTolerance, command.tolerance,
              "The part of a value by which answers may differ");
  AddAccessFlags({comparing, "Access to the first store"}, "first.", command.stores[0]);
  AddAccessFlags({comparing, "Access to the second store"}, "second.", command.stores[1]);
}

void AddBackupFlags(CLI::App& backing_up, BackupCommand& command) {
  FlagGroup server(backing_up, "Server");
  server.AddText("--storage.tsdb.path", "DIR", command.dir, "The server's data directory");
  server.AddText("--from.objstore.config-file", "FILE", command.from_config_file,
                 "The server's bucket, for the blocks that are only there");
  AddClientFlags(server, command.client);
  FlagGroup flags(backing_up, "Backup");
  backup::BackupOptions& options = command.options;
  flags.AddText("--objstore.config-file", "FILE", command.place.config_file,
                "Names the bucket in place of DEST, in the form of Thanos's file");
  flags.Add("--keep", kAnyDuration, options.keep.keep_ms,
            "How long a generation stays after the next one has replaced it");
  flags.Add("--keep-last", kPositiveCount, options.keep.keep_last,
            "How many of the newest generations stay in any case");
  flags.AddSwitch("--verify", options.reads_back,
                  "Read every block back, and send again those that are damaged");
  flags.AddText(
      "--take-over", "CODE", options.take_over,
      "Go on with a backup that this store does not descend from; the refusal has the code");
}

void AddRestoreFlags(CLI::App& restoring, RestoreCommand& command) {
  FlagGroup flags(restoring, "Restore");
  flags.AddText("--storage.tsdb.path", "DIR", command.dir, "A new or empty data directory");
  flags.AddText("--objstore.config-file", "FILE", command.place.config_file,
                "Names the bucket in place of SOURCE, in the form of Thanos's file");
  flags.AddOptional("--generation", kPositiveCount, command.generation,
                    "Its number; by default the newest");
  flags.AddText("--at", "TIME", command.at,
                "Restore a server's bucket as it was then: RFC 3339, Unix seconds, now, or a "
                "duration ago such as 1h");
  flags.AddSwitch(
      "--unshipped", command.takes_unshipped,
      "SOURCE is the data directory of a replaced server; take what its bucket may lack");
  flags.AddSwitch("--skip-damaged", command.skips_damaged,
                  "Leave out blocks that are missing or damaged, name them, and exit with 3");
  flags.AddSwitch("--list", command.lists,
                  "Only list the generations, or the times that --at takes");
  flags.AddSwitch("--verify-only", command.verifies,
                  "Only read the generation and check it; exit with 3 if it is damaged");
}

void AddRulesCommandFlags(CLI::App& ruling, RulesCommand& command) {
  FlagGroup(ruling, "Check").AddList("--enable-feature", "NAME", command.features, "As for serve");
  FlagGroup flags(ruling, "Backfill and backtest");
  flags.AddText("--start", "TIME", command.start,
                "RFC 3339, Unix seconds, or a duration ago such as 30d; required");
  flags.AddText("--end", "TIME", command.end, "Likewise; by default now");
  flags.AddText("--tenant", "NAME", command.tenant, "The tenant that the files belong to");
  flags.AddSwitch("--whole-store", command.is_whole_store,
                  "The files belong to no tenant, though the server has some");
  flags.AddText("--resume-dir", "DIR", command.resume_dir,
                "For the checkpoint of a backfill; by default ~/.local/state/millrace");
  AddClientFlags({ruling, "Server"}, command.client);
}

void AddQueryCommandFlags(CLI::App& querying, QueryCommand& command) {
  AddClientFlags({querying, "Server"}, command.client);
  FlagGroup when(querying, "Time");
  when.AddText("--time", "TIME", command.time,
               "Of an instant query: RFC 3339, Unix seconds, now, or a duration ago such as 1h");
  when.AddText("--start", "TIME", command.start, "Makes it a range query");
  when.AddText("--end", "TIME", command.end, "The end of the range; by default now");
  when.AddText("--step", "DURATION", command.step, "By default about 250 steps");
  FlagGroup(querying, "Output")
      .AddChoice("--format",
                 {{"auto", QueryFormat::kAuto},
                  {"table", QueryFormat::kTable},
                  {"json", QueryFormat::kJson},
                  {"csv", QueryFormat::kCsv}},
                 command.format, "auto is a plot for a range, and otherwise a table");
}

}  // namespace millrace::cli
