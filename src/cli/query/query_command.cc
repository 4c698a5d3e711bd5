#include "cli/query/query_command.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>

#include "api/parameters.h"
#include "base/clock.h"
#include "base/text.h"
#include "cli/query/query_answer.h"
#include "cli/query/query_output.h"

namespace millrace::cli {
namespace {

// The path, and the parameters after a question mark.
absl::StatusOr<std::string> QueryTarget(const QueryCommand& command) {
  constexpr int64_t kDefaultSteps = 250;
  const Timestamp now = SystemClock().NowMs();
  const bool is_range = !command.start.empty();
  if (is_range ? !command.time.empty() : !command.end.empty() || !command.step.empty()) {
    return absl::InvalidArgumentError("give either --time, or --start with any --end and --step");
  }
  std::string target = is_range ? "/api/v1/query_range" : "/api/v1/query";
  if (is_range) {
    MR_ASSIGN(const Timestamp start, ReadTimeFlag("--start", command.start, now));
    MR_ASSIGN(const Timestamp end, ReadTimeFlag("--end", command.end, now));
    const int64_t seconds =
        std::max<int64_t>((end / kSecondMs - start / kSecondMs) / kDefaultSteps, 1);
    http::AddParameter(target, "start", FormatTime(start));
    http::AddParameter(target, "end", FormatTime(end));
    http::AddParameter(target, "step", command.step.empty() ? Cat(seconds) : command.step);
  } else {
    MR_ASSIGN(const Timestamp time, ReadTimeFlag("--time", command.time, now));
    http::AddParameter(target, "time", FormatTime(time));
  }
  http::AddParameter(target, "query", command.expression);
  return target;
}

PlotStyle StyleOfTerminal() {
  winsize size = {};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0) return {};
  return {.width = size.ws_col, .color = secure_getenv("NO_COLOR") == nullptr};
}

absl::Status AskAndPrint(const QueryCommand& command, std::string_view target,
                         http::HttpClient& client) {
  MR_ASSIGN(const QueryReply reply, SendQuery(client, target));
  MR_ASSIGN(const QueryAnswer answer, ParseQueryAnswer(reply.status, reply.body));
  if (command.format == QueryFormat::kJson) {
    std::cout << EscapeControls(reply.body, /*in_json=*/true) << '\n';
  } else if (command.format == QueryFormat::kCsv) {
    std::cout << AnswerAsCsv(answer, /*for_terminal=*/isatty(STDOUT_FILENO) != 0);
  } else if (command.format == QueryFormat::kAuto && !command.start.empty()) {
    std::cout << AnswerAsPlot(answer, StyleOfTerminal());
  } else {
    std::cout << AnswerAsTable(answer);
  }
  for (const std::string& note : answer.notes) std::cerr << EscapeControls(note) << '\n';
  return std::cout.flush() ? absl::OkStatus() : absl::InternalError("cannot write the output");
}

ExitCode FailQuery(ExitCode code, const absl::Status& status) {
  std::cerr << "millrace query: " << EscapeControls(std::string(status.message())) << '\n';
  return code;
}

}  // namespace

absl::StatusOr<Timestamp> ReadTimeFlag(std::string_view flag, std::string_view text,
                                       Timestamp now) {
  if (text.empty() || text == "now") return now;
  if (const std::optional<Timestamp> time = api::ParseApiTime(text)) return *time;
  if (const absl::StatusOr<int64_t> ago = ParseDurationMs(text); ago.ok()) return now - *ago;
  return absl::InvalidArgumentError(
      Cat(flag, ": ", Quote(text), " is not RFC 3339, Unix seconds, now, or a duration ago"));
}

ExitCode RunQuery(const QueryCommand& command) {
  absl::StatusOr<http::HttpClient> client = http::HttpClient::Create(command.client);
  if (!client.ok()) return FailQuery(kExitUsage, client.status());
  const absl::StatusOr<std::string> target = QueryTarget(command);
  if (!target.ok()) return FailQuery(kExitUsage, target.status());
  const absl::Status printed = AskAndPrint(command, *target, *client);
  return printed.ok() ? kExitOk : FailQuery(kExitFailed, printed);
}

}  // namespace millrace::cli
