#include "base/log.h"

#include <algorithm>
#include <array>
#include <atomic>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "base/clock.h"
#include "base/text.h"

namespace millrace::inline base {
namespace {

std::atomic<LogLevel> min_level = LogLevel::kInfo;
std::atomic<LogFormat> line_format = LogFormat::kLogfmt;

spdlog::logger& StandardError() {
  static spdlog::logger logger = [] {
    spdlog::logger made("millrace", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made.set_pattern("%v");
    return made;
  }();
  return logger;
}

bool IsBareWord(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) {
    return absl::ascii_isgraph(c) && c != '"' && c != '=' && c != '\\';
  });
}

void AppendField(std::string& line, LogFormat format, const LogField& field) {
  if (format == LogFormat::kJson) {
    absl::StrAppend(&line, line.empty() ? "{" : ",", Quote(field.key), ":",
                    field.is_number ? field.value : Quote(field.value));
  } else {
    absl::StrAppend(&line, line.empty() ? "" : " ", std::string(field.key), "=",
                    IsBareWord(field.value) ? field.value : Quote(field.value));
  }
}

}  // namespace

void ConfigureLog(LogLevel level, LogFormat format) {
  min_level = level;
  line_format = format;
}

std::string FormatLogLine(LogFormat format, int64_t time_ms, LogLevel level,
                          std::string_view message, std::initializer_list<LogField> fields) {
  constexpr std::array kLevelNames = {"DEBUG", "INFO", "WARN", "ERROR"};
  std::string line;
  AppendField(line, format, {"time", FormatTime(time_ms)});
  AppendField(line, format, {"level", kLevelNames.at(static_cast<size_t>(level))});
  AppendField(line, format, {"msg", message});
  for (const LogField& field : fields) AppendField(line, format, field);
  if (format == LogFormat::kJson) line += '}';
  return line;
}

void Log(LogLevel level, std::string_view message, std::initializer_list<LogField> fields) {
  if (level < min_level) return;
  const std::string line =
      FormatLogLine(line_format, SystemClock().NowMs(), level, message, fields);
  StandardError().log(spdlog::level::info, spdlog::string_view_t(line));
}

}  // namespace millrace::inline base
