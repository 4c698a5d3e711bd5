#include "api/ingest/import_route.h"

#include <algorithm>
#include <initializer_list>
#include <thread>

#include "api/ingest/import_appenders.h"
#include "api/parameters.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/text_scan.h"
#include "formats/chunks/prom_frames.h"
#include "formats/format_table.h"
#include "formats/text/decompressing_source.h"
#include "storage/transfer/local_times.h"

namespace millrace::api {
namespace {

constexpr size_t kImportThreads = 4;
constexpr size_t kMaxWaitingImports = 100;
// They hold a thread for as long as they like, so they must not get all.
constexpr int kMaxThrottledImports = 2;
// When the store is busy, an import retries each batch for up to a minute.
constexpr std::chrono::milliseconds kImportRetryPause(100);
constexpr int kMaxImportRetries = 600;

struct ImportPlan {
  const formats::DataFormat* format = nullptr;  // Null: detect it from the content.
  storage::ImportOptions options;
  ImportHandling handling;
  ImportTarget target;
  std::shared_ptr<ImportGroups::Entry> group;  // Null for an import that stands alone.
};

// Leaves `out` as it is if the parameter is absent.
template <typename T, typename Target>
absl::Status GetChoice(const Parameters& parameters, std::string_view name,
                       std::initializer_list<std::pair<std::string_view, T>> choices, Target& out) {
  const std::string_view given = parameters.Get(name);
  if (given.empty()) return absl::OkStatus();
  std::string names;
  for (const auto& [text, value] : choices) {
    if (EqualsIgnoreCase(text, given)) {
      out = value;
      return absl::OkStatus();
    }
    names += Cat(names.empty() ? "" : ", ", text);
  }
  return BadParameter(name, Cat(Quote(given), " is not one of ", names));
}

absl::Status GetTextOptions(const Parameters& parameters, storage::ImportOptions& options) {
  options.times_are_spreadsheet_days = EqualsIgnoreCase(parameters.Get("time_unit"), "days");
  MR_TRY(GetChoice<std::optional<storage::EpochUnit>>(parameters, "time_unit",
                                                      {{"s", storage::EpochUnit::kSeconds},
                                                       {"ms", storage::EpochUnit::kMilliseconds},
                                                       {"us", storage::EpochUnit::kMicroseconds},
                                                       {"ns", storage::EpochUnit::kNanoseconds},
                                                       {"days", std::nullopt}},
                                                      options.time_unit));
  MR_TRY(GetChoice<storage::DateOrder>(parameters, "date_order",
                                       {{"dmy", storage::DateOrder::kDayFirst},
                                        {"mdy", storage::DateOrder::kMonthFirst},
                                        {"ymd", storage::DateOrder::kYearFirst}},
                                       options.date_order));
  MR_TRY(GetChoice<char>(parameters, "decimal", {{"point", '.'}, {"comma", ','}}, options.decimal));
  MR_ASSIGN(options.strict, parameters.GetBool("strict"));
  return absl::OkStatus();
}

absl::Status GetTableOptions(const Parameters& parameters, storage::ImportOptions& options) {
  const auto get_all = [&](std::string_view name) {
    const std::vector<std::string_view> all = parameters.GetAll(name);
    return std::vector<std::string>(all.begin(), all.end());
  };
  options.label_columns = get_all("label_column");
  options.reading_columns = get_all("reading_column");
  options.skipped_columns = get_all("skip_column");
  if (const std::string_view zone = parameters.Get("time_zone"); !zone.empty()) {
    MR_ASSIGN(options.time_zone, InParameter("time_zone", storage::FindTimeZone(zone)));
  }
  return absl::OkStatus();
}

absl::StatusOr<ImportPlan> PlanImport(const http::RequestView& request) {
  MR_ASSIGN(const Parameters parameters, Parameters::FromQuery(request));
  MR_TRY(parameters.AllowOnly({"format",
                               "metric",
                               "time_column",
                               "value_column",
                               "label_column",
                               "reading_column",
                               "skip_column",
                               "time_unit",
                               "time_zone",
                               "date_order",
                               "decimal",
                               "charset",
                               "strict",
                               "add_label",
                               "drop_label",
                               "join_series",
                               "allow_overwrites",
                               "dry_run",
                               "max_samples_per_second",
                               "group",
                               "file",
                               "end_group",
                               "report_ages"}));
  const std::string_view content_type = request.header("Content-Type");
  ImportPlan plan = {.format = formats::FormatOfContentType(content_type),
                     .options = {.metric = std::string(parameters.Get("metric")),
                                 .time_column = std::string(parameters.Get("time_column")),
                                 .value_column = std::string(parameters.Get("value_column")),
                                 .default_time = SystemClock().NowMs()}};
  std::string_view charset = parameters.Get("charset");
  if (charset.empty()) charset = http::MediaTypeParameter(content_type, "charset");
  // As in browsers: text labelled ISO-8859-1 often uses the euro sign and quotes of Windows-1252.
  plan.options.charset = EqualsIgnoreCase(charset, "iso-8859-1") ? "windows-1252" : charset;
  MR_TRY(GetTextOptions(parameters, plan.options));
  MR_TRY(GetTableOptions(parameters, plan.options));
  MR_ASSIGN(plan.handling, ImportHandling::From(parameters));
  if (const std::string_view name = parameters.Get("format"); !name.empty()) {
    MR_ASSIGN(plan.format, formats::FindImportFormat(name));
  }
  return plan;
}

bool IsAnyOf(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [text](auto word) { return EqualsIgnoreCase(text, word); });
}

// Returns the message for a 415, or an empty string if the body can be read. Compression is
// detected from the body's first bytes, whatever the headers say.
std::string UnknownMedia(const http::RequestView& request, const ImportPlan& plan) {
  const std::string_view encoding = request.header("Content-Encoding");
  if (!IsAnyOf(encoding, {"", "identity", "gzip", "x-gzip", "zstd"}))
    return Cat("unknown Content-Encoding ", Quote(encoding), "; send gzip, zstd or none");
  // The types below do not name a format. curl sends the form type by default.
  const std::string_view type = http::MediaType(request.header("Content-Type"));
  if (plan.format != nullptr ||
      IsAnyOf(type, {"", "application/octet-stream", "application/x-www-form-urlencoded",
                     "application/gzip", "application/x-gzip", "application/zstd"})) {
    return "";
  }
  return Cat("unknown Content-Type ", Quote(type),
             "; send the file itself as the body, with its format's type or with none");
}

// The body without its compression.
class ImportContent {
 public:
  // Sets `plan.format`, unless the request named one.
  absl::Status Open(ByteSource& body, ImportPlan& plan) {
    MR_ASSIGN(decompressed_, formats::Decompressed(body, plan.options.memory));
    peeked_ = std::make_unique<formats::PeekedSource>(*decompressed_);
    MR_ASSIGN(const std::string_view start, peeked_->Peek(formats::kMaxMagicBytes));
    if (plan.format == nullptr) plan.format = &formats::FormatOfContent(start);
    return formats::CheckReadable(start);
  }
  ByteSource& source() { return *peeked_; }

 private:
  std::unique_ptr<ByteSource> decompressed_;
  std::unique_ptr<formats::PeekedSource> peeked_;
};

absl::Status ReadImport(ByteSource& content, const ImportPlan& plan, storage::Importer& importer) {
  if (plan.options.times_are_spreadsheet_days && plan.format->place != "line")
    return absl::InvalidArgumentError("time_unit=days applies only to CSV");
  MR_TRY(plan.format->read(content, plan.options, importer));
  // A reader may stop at its format's end marker. Reads the rest, so that gzip's checksum is
  // verified.
  std::array<char, 4096> rest;
  while (true) {
    MR_ASSIGN(const size_t size, content.Read(rest));
    if (size == 0) return absl::OkStatus();
  }
}

// Applies the series limits to a batch that has a sample from the last hour. Other batches are
// backfill, which is exempt. So are frames of chunks, even recent ones: they copy another store.
// A tenant cannot claim that, or it could pass its limits by its choice of format.
class LiveImportAppender final : public storage::Appender {
 public:
  // `plan.format` must be set before the first write.
  LiveImportAppender(storage::Appender& sink, const ImportPlan& plan, bool is_tenant)
      : sink_(sink), plan_(plan), is_tenant_(is_tenant) {}

  void Write(storage::WriteBatch& batch, Done done) override {
    const Timestamp live_from = SystemClock().NowMs() - kHourMs;
    const auto is_recent = [live_from](Timestamp time) { return time >= live_from; };
    const bool is_copy =
        !is_tenant_ && plan_.format == formats::FormatOfContentType(formats::kPromFramesType);
    batch.is_backfill = is_copy || std::ranges::none_of(batch.rows.times, is_recent);
    sink_.Write(batch, std::move(done));
  }

 private:
  storage::Appender& sink_;
  const ImportPlan& plan_;
  const bool is_tenant_;
};

// Sets up how the import finds out what the store no longer holds at its end.
absl::Status WatchForLosses(const ImportPlan& plan, storage::ImportGroup& group,
                            storage::ImporterOptions& options, ImportOutcome& outcome) {
  const storage::ImportRetention& retention = plan.target.retention;
  const bool can_expire = static_cast<bool>(retention.keep_ms);
  if (plan.handling.report_ages && can_expire) {
    options.observe = [&ages = outcome.ages.emplace(), &retention](const auto& series,
                                                                   const auto& rows) {
      return ages.Add(series, rows, retention);
    };
  }
  if (plan.format == formats::FormatOfContentType(formats::kPromFramesType)) {
    // Chunks come from another store, whose overlapping blocks may repeat samples. There are many,
    // so they are spared the ledger if nothing can expire, or if the client keeps count.
    options.allows_overwrites = true;
    if (plan.group == nullptr && (!can_expire || plan.handling.report_ages))
      return absl::OkStatus();
  }
  return group.StartFile(plan.handling.file, retention, options);
}

void StoreImport(ByteSource& content, const ImportPlan& plan, storage::ImportGroup& group,
                 storage::Appender& store, http::ResponseWriter& writer, ImportOutcome& outcome) {
  const ImportHandling& handling = plan.handling;
  ThrottledAppender throttled(store, handling.max_samples_per_second,
                              [&writer] { return writer.cancelled().load(); });
  DryRunAppender dry_run;
  ImportRelabeler relabeler(handling, plan.options.memory);

  storage::ImporterOptions options = {.allows_overwrites = handling.allow_overwrites,
                                      .place = plan.format->place};
  options.batch_rows = throttled.batch_rows(options.batch_rows);
  options.wait_to_retry = [&writer](int failures) {
    std::this_thread::sleep_for(kImportRetryPause);
    return failures <= kMaxImportRetries && !writer.cancelled();
  };
  outcome.read = WatchForLosses(plan, group, options, outcome);
  if (!outcome.read.ok()) return;
  if (relabeler.changes_labels())
    options.relabel = std::bind_front(&ImportRelabeler::Apply, &relabeler);
  storage::Importer importer(
      handling.dry_run ? static_cast<storage::Appender&>(dry_run) : throttled, std::move(options));
  outcome.read = ReadImport(content, plan, importer);
  outcome.stored = importer.Finish();
  // Two series would have been joined, which is a fault of the request.
  if (absl::IsInvalidArgument(outcome.stored))
    outcome.read = std::exchange(outcome.stored, absl::OkStatus());
  outcome.report = importer.report();
  outcome.place = plan.format->place;
  if (handling.dry_run) outcome.dry_run_series = dry_run.series();
}

http::Response EndImportGroup(const ImportPlan& plan, ByteSource& body) {
  std::array<char, 1> first;
  if (body.Read(first).value_or(1) != 0) return ImportRefusal(400, "end_group takes no body");
  ImportGroups::Entry& entry = *plan.group;
  const MutexLock lock(entry.mutex);
  absl::StatusOr<storage::ImportReport> report =
      entry.group.Finish(plan.target.retention, plan.handling.allow_overwrites);
  ImportOutcome outcome = {.stored = report.status(), .files = entry.group.files()};
  if (report.ok()) outcome.report = *std::move(report);
  if (plan.handling.dry_run) outcome.dry_run_series.emplace();
  return ImportReply(outcome, plan.target);
}

void AnswerImport(tenancy::TenantAppender& sink, storage::WriteStats& stats, WaitLog& wait_log,
                  ByteSource& body, ImportPlan plan, std::string_view client,
                  http::ResponseWriter& writer) {
  // A budget of its own distinguishes an import that can never fit from one that must wait for
  // others.
  MemoryBudget* const shared = plan.options.memory;
  MemoryBudget memory(shared != nullptr ? shared->limit() : SIZE_MAX,
                      "the part of --memory.limit for one import", shared);
  plan.options.memory = &memory;
  const storage::WriteClient origin = {storage::IngestProtocol::kImport, client,
                                       sink.account_name()};
  storage::RecordingAppender recording(sink, stats, origin);
  WaitLoggingAppender logging(recording, wait_log, client);
  LiveImportAppender limited(logging, plan, !origin.tenant.empty());
  ImportContent content;
  ImportOutcome outcome = {.read = content.Open(body, plan)};
  if (plan.handling.dry_run) outcome.dry_run_series.emplace();
  if (outcome.read.ok()) {
    const std::shared_ptr<ImportGroups::Entry> entry =
        plan.group != nullptr
            ? plan.group
            : std::make_shared<ImportGroups::Entry>(plan.options.spool_dir, shared);
    const MutexLock lock(entry->mutex);
    StoreImport(content.source(), plan, entry->group, limited, writer, outcome);
  }
  absl::Status& read = outcome.read;
  const absl::Status& stored = outcome.stored;
  const storage::ImportReport& report = outcome.report;
  // Only `memory` returns this code. It becomes a 503, because the file would fit a larger server.
  if (absl::IsOutOfRange(read)) read = absl::UnavailableError(read.message());
  if (plan.handling.dry_run) return writer.Reply(ImportReply(outcome, plan.target));
  stats.RecordRejections(origin, report.unreadable);
  if (!read.ok() && stored.ok()) stats.RecordFailure(origin, read);
  if (!read.ok() || !stored.ok() || report.refused > 0) {
    Log(LogLevel::kWarn, "an import failed, or a part of it",
        {{"client", client},
         {"stored", report.held()},
         {"refused", report.refused},
         {"err", stored.ok() ? read : stored}});
  }
  writer.Reply(ImportReply(outcome, plan.target));
}

}  // namespace

ImportRoute::ImportRoute(std::string spool_dir, MemoryBudget* memory, storage::WriteStats& stats)
    : spool_dir_(std::move(spool_dir)),
      memory_(memory),
      stats_(stats),
      groups_(spool_dir_, memory),
      importers_("import", {kImportThreads, kMaxWaitingImports}, "too many imports are waiting") {}

void ImportRoute::Import(const tenancy::TenantAppender& sink, ImportTarget target,
                         const http::RequestView& request, http::ResponseWriter& writer) {
  const auto refuse = [&](int status, const std::string& message) {
    const auto code =
        status == 503 ? absl::StatusCode::kUnavailable : absl::StatusCode::kInvalidArgument;
    stats_.RecordFailure({storage::IngestProtocol::kImport, request.client, sink.account_name()},
                         {code, message});
    writer.Reply(ImportRefusal(status, message));
  };
  absl::StatusOr<ImportPlan> plan = PlanImport(request);
  if (!plan.ok()) return refuse(400, std::string(plan.status().message()));
  if (const std::string why = UnknownMedia(request, *plan); !why.empty()) return refuse(415, why);
  plan->target = std::move(target);
  if (plan->handling.dry_run) plan->target.retention.dry_run_now = SystemClock().NowMs();
  plan->options.spool_dir = spool_dir_;
  plan->options.memory = memory_;
  std::shared_ptr<void> slot;
  if (plan->handling.max_samples_per_second != 0 && !plan->handling.dry_run) {
    slot = {nullptr, [this](void*) { --throttled_; }};
    if (++throttled_ > kMaxThrottledImports)
      return refuse(503, "too many imports with max_samples_per_second are running");
  }
  if (const std::string& name = plan->handling.group; !name.empty()) {
    absl::StatusOr<std::shared_ptr<ImportGroups::Entry>> group =
        plan->handling.end_group ? groups_.Take(sink.account_name(), name)
                                 : groups_.Join(sink.account_name(), name);
    if (!group.ok()) return refuse(503, std::string(group.status().message()));
    plan->group = *std::move(group);
  }
  tenancy::Job run = [this, own = tenancy::TenantAppender(sink), &writer,
                      body = request.streamed_body, client = request.client, slot,
                      plan = *std::move(plan)](size_t) mutable {
    if (plan.handling.end_group) return writer.Reply(EndImportGroup(plan, *body));
    AnswerImport(own, stats_, wait_log_, *body, plan, client, writer);
  };
  const absl::Status queued = importers_.Post({std::string(sink.account_name())}, std::move(run));
  if (!queued.ok()) refuse(503, std::string(queued.message()));
}

}  // namespace millrace::api
