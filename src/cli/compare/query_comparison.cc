#include "cli/compare/query_comparison.h"

#include <chrono>
#include <iomanip>
#include <iostream>

#include <absl/strings/str_format.h>

#include "cli/compare/answer_comparison.h"
#include "cli/compare/series_comparison.h"
#include "cli/query/query_output.h"
#include "formats/queries/query_file.h"
#include "io/files.h"
#include "promql/parser/parser.h"

namespace millrace::cli {
namespace {

enum QueryVerdict { kAgrees, kBothEmpty, kDiffers, kNotPromQl, kUnanswered, kQueryVerdicts };
constexpr std::array<const char*, kQueryVerdicts> kQueryVerdictNames = {
    "agrees", "empty", "differs", "not PromQL", "failed"};

// Whole minutes, for about 60 steps. The range then starts at a multiple of it, as in Grafana.
formats::QueryTimes PlanQueryTimes(TimeRange range, int64_t step_ms) {
  if (step_ms == 0)
    step_ms =
        std::max<int64_t>((range.max / kMinuteMs - range.min / kMinuteMs) / 60, 1) * kMinuteMs;
  const auto aligned = [&](Timestamp time) { return time - time % step_ms; };
  return {{aligned(range.min), aligned(range.max)}, step_ms};
}

class QueryComparison {
 public:
  QueryComparison(const CompareCommand& command, std::array<SourceStore, 2>& stores,
                  formats::QueryTimes times)
      : command_(command), stores_(stores), times_(times) {}

  ExitCode Run(const std::vector<formats::SavedQuery>& queries) {
    std::cout << "From " << FormatTime(times_.range.min) << " to " << FormatTime(times_.range.max)
              << ", in steps of " << FormatDuration(times_.step_ms) << ":\n";
    PrintRow("", {"first", "second"}, "");
    for (const formats::SavedQuery& query : queries) {
      Outcome outcome;
      const QueryVerdict verdict = Judge(query, outcome);
      ++counts_[verdict];
      PrintRow(kQueryVerdictNames[verdict], outcome.times, query.place);
      if (outcome.cause.empty()) continue;
      std::cout << "    " << EscapeControls(query.text) << "\n    " << EscapeControls(outcome.cause)
                << std::endl;
    }
    PrintRow("In all", {FormatMs(total_ms_[0]), FormatMs(total_ms_[1])},
             Cat(counts_[kAgrees], " agree, ", counts_[kBothEmpty], " are empty in both, ",
                 counts_[kDiffers], " differ, ", counts_[kNotPromQl], " are not PromQL, ",
                 counts_[kUnanswered], " failed"));
    if (counts_[kUnanswered] > 0) return kExitFailed;
    if (counts_[kDiffers] + counts_[kNotPromQl] > 0) return kExitStoresDiffer;
    if (counts_[kAgrees] > 0) return kExitOk;
    return FailCommand("compare", kExitFailed,
                       absl::NotFoundError("every answer is empty; see --start, --end and --var"));
  }

 private:
  struct Outcome {
    std::array<std::string, 2> times;
    std::string cause;
  };

  static std::string FormatMs(double ms) { return absl::StrFormat("%.1f ms", ms); }

  static void PrintRow(std::string_view verdict, const std::array<std::string, 2>& times,
                       std::string_view place) {
    std::cout << std::left << std::setw(10) << verdict << std::right << std::setw(12) << times[0]
              << std::setw(12) << times[1] << (place.empty() ? "" : "  ") << EscapeControls(place)
              << std::endl;
  }

  QueryVerdict Judge(const formats::SavedQuery& query, Outcome& outcome) {
    outcome.cause = query.obstacle;
    if (!outcome.cause.empty()) return kUnanswered;
    // Whether a feature is turned on is for the stores to say.
    const promql::ParseOptions any_promql = {.features = {.experimental_functions = true,
                                                          .extended_range_selectors = true,
                                                          .fill_modifiers = true}};
    if (const absl::Status parsed = promql::ParseQuery(query.text, any_promql).status();
        !parsed.ok()) {
      outcome.cause = std::string(parsed.message());
      return kNotPromQl;
    }
    std::array<QueryAnswer, 2> answers;
    std::array<double, 2> ms = {};
    for (const size_t store : {0, 1}) {
      absl::StatusOr<QueryAnswer> answer = Ask(stores_[store], query.text, ms[store]);
      if (!answer.ok()) {
        outcome.cause = Cat("the ", kStoreNames[store], " store: ", answer.status().message());
        return kUnanswered;
      }
      answers[store] = *std::move(answer);
      outcome.times[store] = FormatMs(ms[store]);
    }
    for (const size_t store : {0, 1}) total_ms_[store] += ms[store];
    if (answers[0].series.empty() && answers[1].series.empty()) return kBothEmpty;
    outcome.cause =
        CompareAnswers(std::move(answers), command_.tolerance,
                       stores_[0].is_victoria_metrics() || stores_[1].is_victoria_metrics());
    return outcome.cause.empty() ? kAgrees : kDiffers;
  }

  absl::StatusOr<QueryAnswer> Ask(const SourceStore& store, std::string_view text, double& ms) {
    std::string target = store.Target("query_range");
    http::AddParameter(target, "start", FormatTime(times_.range.min));
    http::AddParameter(target, "end", FormatTime(times_.range.max));
    http::AddParameter(target, "step", Cat(times_.step_ms, "ms"));
    http::AddParameter(target, "query", text);
    if (store.is_victoria_metrics()) {
      // Its cache would move the steps, and does not know of samples that came late.
      http::AddParameter(target, "nocache", "1");
      http::AddParameter(target, "deny_partial_response", "1");
    }
    const auto began = std::chrono::steady_clock::now();
    MR_ASSIGN(const QueryReply reply, SendQuery(store.client(), target));
    ms =
        std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - began).count();
    return ParseQueryAnswer(reply.status, reply.body);
  }

  const CompareCommand& command_;
  std::array<SourceStore, 2>& stores_;
  const formats::QueryTimes times_;
  std::array<uint64_t, kQueryVerdicts> counts_ = {};
  std::array<double, 2> total_ms_ = {};  // Of the queries that both answered.
};

absl::StatusOr<std::vector<formats::SavedQuery>> ReadQueryFiles(const CompareCommand& command,
                                                                formats::QueryTimes times) {
  std::vector<formats::SavedQuery> all;
  for (const std::string& path : command.files) {
    MR_ASSIGN(const std::string text, io::ReadFile(io::PosixFileSystem(), path));
    auto queries = formats::ReadSavedQueries(text, command.variables, times);
    MR_TRY(Annotate(queries.status(), Quote(path)));
    if (queries->empty()) std::cerr << Quote(path) << " has no query for Prometheus\n";
    for (formats::SavedQuery& query : *queries) {
      query.place = Cat(path, query.place.empty() ? "" : ": ", query.place);
      all.push_back(std::move(query));
    }
  }
  if (all.empty()) return absl::NotFoundError("there is no query to compare");
  return all;
}

}  // namespace

ExitCode CompareQueries(const CompareCommand& command, std::array<SourceStore, 2>& stores,
                        TimeRange range) {
  const formats::QueryTimes times = PlanQueryTimes(range, command.step_ms);
  const absl::StatusOr<std::vector<formats::SavedQuery>> queries = ReadQueryFiles(command, times);
  if (!queries.ok()) return FailCommand("compare", kExitFailed, queries.status());
  for (const size_t store : {0, 1}) {
    if (const absl::Status known = stores[store].Recognize(); !known.ok()) {
      return FailCommand("compare", kExitFailed,
                         Annotate(known, Cat("the ", kStoreNames[store], " store")));
    }
  }
  return QueryComparison(command, stores, times).Run(*queries);
}

}  // namespace millrace::cli
