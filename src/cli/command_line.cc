#include "cli/command_line.h"

#include <charconv>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include <absl/strings/str_join.h>
#include <CLI/CLI.hpp>

#include "base/log.h"
#include "base/text.h"
#include "cli/exit_code.h"
#include "cli/export_command.h"
#include "cli/folder_commands.h"
#include "cli/import_command.h"
#include "cli/machine.h"
#include "cli/progress_bar.h"
#include "cli/query_command.h"
#include "cli/serve.h"

namespace millrace {
namespace {

// A kind of flag value.
template <typename T>
struct ValueKind {
  const char* name;
  absl::StatusOr<T> (*parse)(std::string_view);
  std::string (*format)(T);
};

absl::StatusOr<uint64_t> ParseCount(std::string_view text) {
  uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  if (error == std::errc() && end == text.end()) return count;
  return absl::InvalidArgumentError(Cat(Quote(text), " is not a whole number"));
}

std::string FormatCount(uint64_t count) { return Cat(count); }

template <typename T, absl::StatusOr<T> (*kParse)(std::string_view)>
absl::StatusOr<T> Positive(std::string_view text) {
  MR_ASSIGN(const T value, kParse(text));
  if (value == 0) return absl::InvalidArgumentError("must be more than 0");
  return value;
}

// Bounded, so that a deadline in nanoseconds cannot overflow.
absl::StatusOr<int64_t> ParseTimeout(std::string_view text) {
  MR_ASSIGN(const int64_t ms, Positive<int64_t, ParseDurationMs>(text));
  if (ms > 365 * kDayMs) return absl::InvalidArgumentError("must be at most 1y");
  return ms;
}

constexpr ValueKind<int64_t> kDuration = {"DURATION", ParseDurationMs, FormatDuration};
constexpr ValueKind<int64_t> kPositiveDuration = {"DURATION", Positive<int64_t, ParseDurationMs>,
                                                  FormatDuration};
constexpr ValueKind<int64_t> kTimeout = {"DURATION", ParseTimeout, FormatDuration};
constexpr ValueKind<uint64_t> kSize = {"SIZE", ParseBytes, FormatSize};
constexpr ValueKind<uint64_t> kPositiveSize = {"SIZE", Positive<uint64_t, ParseBytes>, FormatSize};
constexpr ValueKind<uint64_t> kCount = {"N", ParseCount, FormatCount};
constexpr ValueKind<uint64_t> kPositiveCount = {"N", Positive<uint64_t, ParseCount>, FormatCount};

// Adds flags under one heading of a command's help. What a target holds is its flag's default.
class FlagGroup {
 public:
  FlagGroup(CLI::App& command, std::string heading)
      : command_(command), heading_(std::move(heading)) {}

  template <typename T>
  CLI::Option* Add(const char* flag, const ValueKind<T>& kind, T& target, const char* help) {
    return AddParsed(flag, kind.name, kind.format(target), help, [&](const std::string& text) {
      MR_ASSIGN(target, kind.parse(text));
      return absl::OkStatus();
    });
  }

  void AddText(const char* flag, const char* kind, std::string& target, const char* help) {
    AddParsed(flag, kind, target, help, [&](const std::string& text) {
      target = text;
      return text.empty() ? absl::InvalidArgumentError("must not be empty") : absl::OkStatus();
    });
  }

  template <typename T>
  void AddChoice(const char* flag, const std::map<std::string, T>& choices, T& target,
                 const char* help) {
    std::string names;
    std::string chosen;
    for (const auto& [name, value] : choices) {
      names += Cat(names.empty() ? "" : "|", name);
      if (value == target) chosen = name;
    }
    AddParsed(flag, names, chosen, help, [=, &target](const std::string& text) {
      if (!choices.contains(text)) {
        return absl::InvalidArgumentError(Cat(Quote(text), " is not one of ", names));
      }
      target = choices.at(text);
      return absl::OkStatus();
    });
  }

  // `add` is called for each time that the flag is given.
  void AddRepeated(const char* flag, const char* kind, const char* help,
                   const std::function<absl::Status(const std::string&)>& add) {
    const CLI::callback_t take = [flag, add](const CLI::results_t& values) {
      for (const std::string& value : values) {
        const absl::Status status = add(value);
        if (!status.ok()) throw CLI::ValidationError(flag, std::string(status.message()));
      }
      return true;
    };
    command_.add_option(flag, take, help)
        ->type_name(kind)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
        ->group(heading_);
  }

  // May be repeated, and takes values separated by commas.
  void AddList(const char* flag, const char* kind, std::vector<std::string>& target,
               const char* help) {
    command_.add_option(flag, target, help)
        ->type_name(kind)
        ->delimiter(',')
        ->allow_extra_args(false)
        ->group(heading_);
  }

  void AddSwitch(const char* flag, bool& target, const std::string& help) {
    command_.add_flag(flag, target, help)->group(heading_);
  }

 private:
  CLI::Option* AddParsed(const char* flag, const std::string& kind, const std::string& initial,
                         const char* help,
                         const std::function<absl::Status(const std::string&)>& store) {
    const CLI::callback_t take = [flag, store](const CLI::results_t& values) {
      const absl::Status status = store(values.back());
      if (!status.ok()) throw CLI::ValidationError(flag, std::string(status.message()));
      return true;
    };
    return command_.add_option(flag, take, help)
        ->type_name(kind)
        ->default_str(initial)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast)
        ->group(heading_);
  }

  CLI::App& command_;
  const std::string heading_;
};

void AddWebFlags(FlagGroup flags, ServeOptions& options) {
  ServerOptions& server = options.server;
  flags.AddText("--web.listen-address", "HOST:PORT", server.address,
                "Where to listen. No host means every interface; port 0 any free port");
  flags.AddSwitch("--web.enable-admin-api", options.api.enable_admin,
                  "Serve the routes that delete series and make snapshots");
  flags.Add("--web.max-bytes-in-flight", kPositiveSize, server.max_bytes_in_flight,
            "The bodies of all unanswered requests; past it, requests get 503");
  flags.Add("--web.read-header-timeout", kTimeout, server.header_timeout_ms,
            "How long a request's headers may take to arrive");
  flags.Add("--web.read-timeout", kTimeout, server.body_timeout_ms,
            "How long a request's body may take to arrive");
  flags.Add("--web.write-timeout", kTimeout, server.write_timeout_ms,
            "How long a client may read nothing of a reply");
  flags.Add("--web.idle-timeout", kTimeout, server.idle_timeout_ms,
            "How long an unused connection stays open");
  flags.Add("--web.shutdown-timeout", kTimeout, options.shutdown_timeout_ms,
            "How long a shutdown waits for the requests in flight");
}

void AddStorageFlags(FlagGroup flags, ServeOptions& options) {
  DbOptions& db = options.db;
  flags.AddText("--storage.tsdb.path", "DIR", db.dir, "The data folder");
  flags.AddChoice("--storage.wal.sync",
                  {{"always", SyncMode::kAlways}, {"interval", SyncMode::kInterval}}, db.sync,
                  "Sync before each reply, or each second: the latter survives no power cut");
  flags.Add("--storage.tsdb.min-block-duration", kPositiveDuration, db.head_max_age_ms,
            "Flush the head to blocks at this age");
  flags.Add("--storage.tsdb.head-max-bytes", kPositiveSize, db.head_max_bytes,
            "Flush the head at this size; by default a quarter of the memory");
  flags.Add("--storage.tsdb.max-block-duration", kDuration, db.partition_ms,
            "The width of a time partition; 0 follows the retention");
  flags.Add("--storage.tsdb.block-cache-bytes", kSize, db.block_cache_bytes,
            "Memory for the parts of blocks that were read last");
  flags.Add("--storage.tsdb.disk-reserve", kSize, db.disk_reserve_bytes,
            "Writes get 503 while less is free; at most a twentieth of the file system");
  flags.AddText("--arrow.path", "DIR", options.arrow_dir,
                "A folder of Arrow files to answer reads from, beside the stored data");
}

void AddRetentionFlags(FlagGroup flags, ServeOptions& options) {
  flags.Add("--storage.tsdb.retention.time", kDuration, options.db.retention.keep_ms,
            "Delete samples older than this; 0 keeps them for ever");
  flags.Add("--storage.tsdb.retention.size", kSize, options.db.retention.max_bytes,
            "Delete the oldest partitions past this size; 0 has no limit");
  flags.AddText("--config.file", "FILE", options.config_file,
                "YAML with retention by selector; read again on SIGHUP");
}

void AddWriteFlags(FlagGroup flags, ServeOptions& options) {
  DbOptions& db = options.db;
  flags.Add("--write.max-request-bytes", kPositiveSize, options.api.write.max_decoded_bytes,
            "The size of a request, as sent and as decompressed");
  flags.Add("--write.max-labels", kPositiveCount, db.label_limits.max_labels,
            "The labels of a series");
  flags.Add("--write.max-label-bytes", kPositiveSize, db.label_limits.max_label_bytes,
            "A label's name and value together");
  flags.Add("--write.max-future", kDuration, db.max_future_ms,
            "How far ahead of the clock a sample may be");
  flags
      .Add("--storage.tsdb.out-of-order-time-window", kDuration, db.late_window_ms,
           "How far behind the newest sample a write may be; by default any amount")
      ->default_str("");
}

void AddReadFlags(FlagGroup flags, ApiOptions& api) {
  flags.Add("--query.timeout", kTimeout, api.query.timeout_ms,
            "How long a read may take, its wait for a turn included");
  flags.Add("--query.max-memory", kPositiveSize, api.query.max_memory_bytes,
            "The memory of one read");
  flags.Add("--query.max-bytes", kPositiveSize, api.read.limits.max_query_bytes,
            "The text of one query, or the matchers of a remote read's");
  flags.Add("--storage.remote.read-concurrent-limit", kPositiveCount, api.read.concurrency,
            "Remote reads that run at once");
  flags.Add("--storage.remote.read-queue-limit", kCount, api.read.max_waiting,
            "Remote reads that may wait for a turn; more get 503");
  flags.Add("--storage.remote.read-sample-limit", kCount, api.read.limits.max_samples,
            "The samples of one query that is not streamed; 0 has no limit");
  flags.Add("--storage.remote.read-max-bytes-in-frame", kPositiveCount,
            api.read.limits.max_frame_bytes, "Split a streamed series only past this many bytes");
  flags.AddSwitch("--storage.remote.read-start-timestamps", api.read.limits.send_start_times,
                  "Stream start timestamps, in chunks that only Prometheus 3.11 (floats) or 3.14 "
                  "(histograms) and later read");
}

void AddQueryFlags(FlagGroup flags, ServeOptions& options) {
  QueryApiOptions& query = options.api.query_api;
  flags.Add("--query.max-concurrency", kPositiveCount, query.concurrency,
            "Queries and lookups that run at once");
  flags.Add("--query.queue-limit", kCount, query.max_waiting,
            "Queries and lookups that may wait for a turn; more get 503");
  flags.Add("--query.max-samples", kPositiveCount, query.max_samples,
            "The samples that one query holds at once");
  flags.Add("--query.max-depth", kPositiveCount, query.parse.max_depth,
            "The levels of nesting in one query");
  flags.Add("--query.lookback-delta", kTimeout, query.lookback_ms,
            "How far back a selector looks for a sample");
  flags.Add("--query.subquery-step", kTimeout, query.subquery_step_ms,
            "The step of a subquery that names none");
  flags.AddList("--query.replica-label", "NAME", query.replica_labels,
                "Join series that differ only in this label; may be repeated");
  flags.AddList("--enable-feature", "NAME", options.features,
                "Prometheus's names of experimental features; may be repeated");
  flags.AddText("--web.cors.origin", "REGEX", query.cors_origin,
                "The web pages that may read the query API");
  flags.Add("--web.search.max-limit", kCount, query.max_search_limit,
            "The largest limit of a search; 0 has none");
}

// As /api/v1/status/flags shows them.
std::map<std::string, std::string> FlagValues(const CLI::App& command) {
  std::map<std::string, std::string> values;
  for (const CLI::Option* flag : command.get_options()) {
    if (flag == command.get_help_ptr()) continue;
    std::string& value = values[flag->get_single_name()];
    if (flag->get_expected_max() == 0) {
      value = flag->as<bool>() ? "true" : "false";
    } else {
      value = flag->empty() ? flag->get_default_str() : absl::StrJoin(flag->results(), ",");
    }
  }
  return values;
}

struct LogOptions {
  LogLevel level = LogLevel::kInfo;
  LogFormat format = LogFormat::kLogfmt;
};

void AddLogFlags(FlagGroup flags, LogOptions& log) {
  flags.AddChoice("--log.level",
                  {{"debug", LogLevel::kDebug},
                   {"info", LogLevel::kInfo},
                   {"warn", LogLevel::kWarn},
                   {"error", LogLevel::kError}},
                  log.level, "The least severe level to log");
  flags.AddChoice("--log.format", {{"logfmt", LogFormat::kLogfmt}, {"json", LogFormat::kJson}},
                  log.format, "The form of a log line");
}

CLI::App& AddServeCommand(CLI::App& app, ServeOptions& options, LogOptions& log) {
  options.db.dir = "data";
  options.db.head_max_bytes = UsableMemoryBytes() / 4;
  CLI::App& serve = *app.add_subcommand("serve", "Take remote write, and answer reads and queries");
  AddWebFlags({serve, "Web"}, options);
  AddStorageFlags({serve, "Storage"}, options);
  AddRetentionFlags({serve, "Retention"}, options);
  AddWriteFlags({serve, "Limits on writes"}, options);
  AddReadFlags({serve, "Limits on reads"}, options.api);
  AddQueryFlags({serve, "Queries"}, options);
  AddLogFlags({serve, "Log"}, log);
  return serve;
}

void AddClientFlags(FlagGroup flags, ClientOptions& client) {
  flags.AddText("--url", "URL", client.url, "The server");
  flags.Add("--timeout", kTimeout, client.timeout_ms, "How long the server may be silent");
}

void AddFileFlags(FlagGroup flags, ImportCommand& command) {
  auto& parameters = command.parameters;
  flags.AddText("--format", "NAME", command.format,
                "arrow, csv, openmetrics or prometheus; by default by extension or content");
  flags.AddText("--metric", "NAME", parameters["metric"], "The metric of rows without a __name__");
  flags.AddText("--time-column,--time_column", "NAME", parameters["time_column"],
                "The column of times, if it is not named timestamp");
  flags.AddText("--value-column,--value_column", "NAME", parameters["value_column"],
                "The column of values, if it is not named value");
  flags.AddText("--time-unit,--time_unit", "s|ms|us|ns|days", parameters["time_unit"],
                "The unit of times that are numbers; days are a spreadsheet's");
  flags.AddText("--date-order,--date_order", "dmy|mdy|ymd", parameters["date_order"],
                "What a date such as 03/04/2026 means");
  flags.AddText("--decimal", "point|comma", parameters["decimal"], "The decimal mark of values");
  flags.AddText("--charset", "utf-8|windows-1252", parameters["charset"],
                "The encoding of a text without a byte-order mark");
  flags.AddSwitch("--strict", command.strict, "Stop at the first breach of OpenMetrics 1.0");
}

absl::Status CheckRelabeledName(std::string_view name) {
  if (!name.empty() && name != kMetricNameLabel && IsValidUtf8(name)) return absl::OkStatus();
  return absl::InvalidArgumentError(Cat("no label named ", Quote(name), " can be changed"));
}

void AddBlockFlags(FlagGroup flags, BlockImportOptions& options) {
  flags.AddRepeated(
      "--add-label", "NAME=VALUE", "Set a label on every series; may be repeated",
      [&](const std::string& text) {
        const size_t sign = text.find('=');
        if (sign == std::string::npos || sign + 1 == text.size() || !IsValidUtf8(text)) {
          return absl::InvalidArgumentError(Cat(Quote(text), " is not NAME=VALUE"));
        }
        options.relabeling.added[text.substr(0, sign)] = text.substr(sign + 1);
        return CheckRelabeledName(text.substr(0, sign));
      });
  flags.AddRepeated("--drop-label", "NAME", "Remove a stored or external label; may be repeated",
                    [&](const std::string& name) {
                      options.relabeling.dropped.insert(name);
                      return CheckRelabeledName(name);
                    });
  flags.AddSwitch("--dry-run", options.dry_run,
                  "Check the blocks, show their labels, send nothing");
  flags.Add("--max-samples-per-second", kCount, options.max_samples_per_second,
            "Spare live ingest; 0 has no limit");
  flags.AddText("--resume-dir", "DIR", options.resume_dir,
                "Where progress is noted; by default ~/.local/state/millrace");
}

CLI::App& AddImportCommand(CLI::App& app, ImportCommand& command) {
  CLI::App& importing =
      *app.add_subcommand("import", "Send files or Prometheus blocks to a running server");
  importing.add_option("PATH", command.paths, "A file, a folder, or - for standard input")
      ->required();
  AddClientFlags({importing, "Server"}, command.client);
  AddFileFlags({importing, "Files"}, command);
  AddBlockFlags({importing, "Prometheus and Thanos blocks"}, command.blocks);
  return importing;
}

CLI::App& AddExportCommand(CLI::App& app, ExportCommand& command) {
  CLI::App& exporting = *app.add_subcommand("export", "Fetch samples from a running server");
  AddClientFlags({exporting, "Server"}, command.client);
  exporting.add_option("--match", command.selectors, "May be repeated; by default every series")
      ->type_name("SELECTOR")
      ->allow_extra_args(false)
      ->group("Selection");
  FlagGroup selection(exporting, "Selection");
  selection.AddText("--start", "TIME", command.start, "RFC 3339 or Unix seconds; included");
  selection.AddText("--end", "TIME", command.end, "RFC 3339 or Unix seconds; included");
  FlagGroup output(exporting, "Output");
  output.AddText("-o,--output", "PATH", command.output,
                 "A file; - for standard output; or DIR/ for an Arrow file a metric");
  output.AddText("--format", "NAME", command.format,
                 "arrow, arrow-file, csv, openmetrics or blocks; by default by the extension");
  output.AddSwitch("--lossy", command.lossy, "Leave out what the format cannot hold");
  FlagGroup blocks(exporting, "Prometheus blocks");
  blocks.Add("--block-duration", kPositiveDuration, command.block_duration_ms,
             "The span of a block: a multiple of 2h");
  blocks.AddSwitch("--start-timestamps", command.keep_start_times,
                   "Keep them, which needs Prometheus 3.11, or 3.14 for histograms");
  return exporting;
}

CLI::App& AddQueryCommand(CLI::App& app, QueryCommand& command) {
  CLI::App& querying = *app.add_subcommand("query", "Ask a running server a PromQL query");
  querying.add_option("EXPR", command.expression, "The query")->required();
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
  return querying;
}

CLI::App& AddFolderCommand(CLI::App& app, const char* name, const char* help, std::string& dir) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.add_option("DIR", dir, "A data folder or a snapshot that no server has open")
      ->required()
      ->check(CLI::ExistingDirectory.description(""));
  return command;
}

}  // namespace

int RunCommandLine(int argc, const char* const* argv) {
  CLI::App app("Millrace is a long-term store for Prometheus metrics.", "millrace");
  app.set_version_flag("--version", "millrace " MILLRACE_VERSION);
  app.get_formatter()->column_width(32);
  app.require_subcommand(1);

  ServeOptions serve_options;
  LogOptions log;
  std::string dir;
  ImportCommand import_command;
  ExportCommand export_command;
  QueryCommand query_command;
  const CLI::App& serve = AddServeCommand(app, serve_options, log);
  const CLI::App& querying = AddQueryCommand(app, query_command);
  const CLI::App& importing = AddImportCommand(app, import_command);
  const CLI::App& exporting = AddExportCommand(app, export_command);
  const CLI::App& verify =
      AddFolderCommand(app, "verify", "Check every checksum; exit with 3 if one is wrong", dir);
  AddFolderCommand(app, "repair", "Make a damaged folder whole, and keep a copy of the damage",
                   dir);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kExitOk : kExitUsage;
  }

  ConfigureLog(log.level, log.format);
  RaiseOpenFileLimit();
  serve_options.api.query_api.flags = FlagValues(serve);
  if (serve.parsed()) return RunServe(std::move(serve_options));
  if (querying.parsed()) return RunQuery(query_command);
  if (importing.parsed()) return RunImport(import_command);
  if (exporting.parsed()) return RunExport(export_command);
  return verify.parsed() ? RunVerify(dir) : RunRepair(dir);
}

}  // namespace millrace
