#pragma once

// Structured logging to standard error, one line for each event. Thread-safe.

#include <concepts>
#include <initializer_list>
#include <string>
#include <string_view>

#include "base/status.h"

namespace millrace::inline base {

enum class LogLevel { kDebug, kInfo, kWarn, kError, kOff };
enum class LogFormat { kLogfmt, kJson };

struct LogField {
  LogField(std::string_view name, std::string_view text) : key(name), value(text) {}
  LogField(std::string_view name, const absl::Status& status)
      : key(name), value(status.message()) {}
  LogField(std::string_view name, std::integral auto number)
      : key(name), value(std::to_string(number)), is_number(true) {}

  std::string_view key;
  std::string value;
  bool is_number = false;
};

void ConfigureLog(LogLevel level, LogFormat format);

// Values are escaped, so no text from a user can forge a line or a field.
void Log(LogLevel level, std::string_view message, std::initializer_list<LogField> fields = {});

// The line that Log() writes, without its newline.
std::string FormatLogLine(LogFormat format, int64_t time_ms, LogLevel level,
                          std::string_view message, std::initializer_list<LogField> fields);

}  // namespace millrace::inline base
