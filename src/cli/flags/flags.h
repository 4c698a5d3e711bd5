#pragma once

// Flags, declared without CLI11's headers, which are slow to compile.

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/status.h"
#include "base/text.h"

namespace CLI {  // NOLINT(readability-identifier-naming): the library's name.
class App;
}

namespace millrace::cli {

// A kind of flag value.
template <typename T>
struct ValueKind {
  const char* name;
  absl::StatusOr<T> (*parse)(std::string_view);
  std::string (*format)(T);
};

extern const ValueKind<int64_t> kAnyDuration, kPositiveDuration, kTimeout;
extern const ValueKind<uint64_t> kAnySize, kPositiveSize, kAnyCount, kPositiveCount;

// Adds flags under one heading of a command's help. A target's current value is its flag's default.
class FlagGroup {
 public:
  using Store = std::function<absl::Status(const std::string&)>;

  FlagGroup(CLI::App& command, std::string heading)
      : command_(command), heading_(std::move(heading)) {}

  template <typename T>
  void Add(const char* flag, const ValueKind<T>& kind, T& target, const char* help) {
    AddParsed(flag, kind.name, kind.format(target), help, Parser(kind, target));
  }
  // Shows no default. For flags whose `help` describes it, because it is unset or depends on the
  // machine.
  template <typename T>
  void AddOptional(const char* flag, const ValueKind<T>& kind, T& target, const char* help) {
    AddParsed(flag, kind.name, "", help, Parser(kind, target));
  }

  void AddText(const char* flag, const char* kind, std::string& target, const char* help);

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
  void AddRepeated(const char* flag, const char* kind, const char* help, const Store& add);
  void AddRepeated(const char* flag, const char* kind, std::vector<std::string>& target,
                   const char* help);
  // May be repeated, and takes values separated by commas.
  void AddList(const char* flag, const char* kind, std::vector<std::string>& target,
               const char* help);
  void AddSwitch(const char* flag, bool& target, const std::string& help);

 private:
  template <typename T>
  static Store Parser(const ValueKind<T>& kind, T& target) {
    return [&](const std::string& text) {
      MR_ASSIGN(target, kind.parse(text));
      return absl::OkStatus();
    };
  }

  void AddParsed(const char* flag, const std::string& kind, const std::string& initial,
                 const char* help, const Store& store);

  CLI::App& command_;
  const std::string heading_;
};

}  // namespace millrace::cli
