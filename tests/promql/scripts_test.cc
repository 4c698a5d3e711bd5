#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include <gtest/gtest.h>

#include "base/log.h"
#include "script_runner.h"

namespace millrace {
namespace {

// What Prometheus runs its scripts with.
constexpr promql::QueryFeatures kScriptFeatures = {.experimental_functions = true,
                                                   .extended_range_selectors = true,
                                                   .fill_modifiers = true,
                                                   .delayed_name_removal = true,
                                                   .start_timestamps = true};

size_t RunScriptFile(const std::filesystem::path& path, StoredIn place,
                     const promql::QueryFeatures& features) {
  ConfigureLog(LogLevel::kWarn, LogFormat::kLogfmt);
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  try {
    const ScriptReport report = RunScript(text.str(), place, features);
    for (const std::string& failure : report.failures) ADD_FAILURE() << path << ", " << failure;
    return report.evaluations;
  } catch (const std::exception& error) {
    ADD_FAILURE() << path << ": " << error.what();
    return 0;
  }
}

void RunPrometheusScripts(StoredIn place) {
  const char* folder = std::getenv("PROMQL_SCRIPTS");
  if (folder == nullptr || !std::filesystem::is_directory(folder)) {
    GTEST_SKIP() << "PROMQL_SCRIPTS names no folder of Prometheus's test scripts";
  }
  size_t evaluations = 0;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().extension() != ".test") continue;
    evaluations += RunScriptFile(entry.path(), place, kScriptFeatures);
  }
  EXPECT_GE(evaluations, 2214U) << "Prometheus 3.14 has that many";
}

TEST(PrometheusScripts, PassFromTheHead) { RunPrometheusScripts(StoredIn::kHead); }

TEST(PrometheusScripts, PassFromBlocksWrittenInRandomOrder) {
  RunPrometheusScripts(StoredIn::kShuffledBlocks);
}

TEST(ScriptRunner, RefusesWhatItDoesNotKnow) {
  for (const char* script : {"evaluate instant at 0 1", "eval instant at 0 1\n expect luck",
                             "load 1m\n a 1 one", "load 1m\n a {{total:1}}"}) {
    EXPECT_THROW(RunScript(script, StoredIn::kHead, {}), std::invalid_argument) << script;
  }
}

TEST(ScriptRunner, ReportsEveryKindOfWrongAnswer) {
  const std::string load =
      "load 1m\n a{i=\"1\"} 1 2\n a{i=\"2\"} 3 4\n h {{count:1 buckets:[1]}}\n\n";
  for (const char* eval : {
           "eval instant at 0 sum(a)\n {} 4.001",
           "eval instant at 0 sum(a)\n {i=\"1\"} 4",
           "eval instant at 0 sum(a)\n 4",
           "eval instant at 0 sum(a)",
           "eval instant at 0 sum(a)\n expect fail",
           "eval instant at 0 sum(a)\n expect warn\n {} 4",
           "eval instant at 0 h > 1\n expect no_info",
           "eval instant at 0 h > 1\n expect info msg: PromQL info",
           "eval instant at 0 h\n h {{count:1 buckets:[0 1]}}",
           "eval instant at 0 sort(-a)\n expect ordered\n {i=\"1\"} -1\n {i=\"2\"} -3",
           "eval range from 0 to 1m step 1m sum(a)\n {} 4 _",
       }) {
    EXPECT_EQ(RunScript(load + eval, StoredIn::kHead, {}).failures.size(), 1U) << eval;
  }
}

}  // namespace
}  // namespace millrace
