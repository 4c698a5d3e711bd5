#pragma once

// Reads a YAML file strictly: an unknown or repeated key, a value of the wrong kind and a second
// document are errors. Anchors, aliases and merge keys (<<) work as in Prometheus's files,
// but reads fail once they have repeated far more than the file's size.
//
//   MR_ASSIGN(const YamlValue file, YamlValue::Load(text, YamlContent::kPublic));
//   MR_ASSIGN(const YamlMapping keys, file.Mapping({"interval", "rules"}));
//   MR_ASSIGN(const int64_t interval_ms, keys["interval"].Parse(ParseDurationMs));
//
// Every error is InvalidArgument, as in `line 3: interval: "7" is not a duration`. Nothing throws.

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "base/text.h"

namespace YAML {
class Node;
}

namespace millrace::config {

// Whether errors may quote the file. Even a key can hold a secret, if the space after its colon is
// missing.
enum class YamlContent : uint8_t { kPublic, kSecret };

struct YamlMapping;

// A value in a file. One that is absent or null reads as an empty mapping, list or text. The
// values of one file are for one thread at a time.
class YamlValue {
 public:
  // The top level of the file.
  static absl::StatusOr<YamlValue> Load(std::string_view yaml, YamlContent content);

  bool is_set() const { return node_ != nullptr; }

  // The same value, but no error about it or its parts quotes the file.
  YamlValue AsSecret() const {
    YamlValue secret = *this;
    secret.content_ = YamlContent::kSecret;
    return secret;
  }

  // Returns an error with this value's line and key, followed by `cause`.
  absl::Status Error(std::string_view cause) const;

  // If `known` is empty, any key is accepted.
  absl::StatusOr<YamlMapping> Mapping(const std::vector<std::string>& known = {}) const;
  absl::StatusOr<std::vector<YamlValue>> List() const;
  absl::StatusOr<std::string> Text() const;
  absl::StatusOr<std::vector<std::string>> Texts() const;
  absl::StatusOr<bool> Bool(bool if_absent) const;

  // A required value, read by `parse`. Its error is passed on, so it must not quote a secret.
  template <typename T>
  absl::StatusOr<T> Parse(absl::StatusOr<T> (*parse)(std::string_view)) const {
    if (!is_set()) return Error("a value is missing");
    MR_ASSIGN(const std::string text, Text());
    absl::StatusOr<T> value = parse(text);
    if (!value.ok()) return Error(std::string(value.status().message()));
    return value;
  }

  template <typename T>
  absl::StatusOr<T> Choice(const std::map<std::string, T>& choices) const {
    MR_ASSIGN(const std::string text, Text());
    if (choices.contains(text)) return choices.at(text);
    std::string names;
    for (const auto& [name, value] : choices) names += Cat(names.empty() ? "" : ", ", name);
    return Error(Cat("expected one of: ", names));
  }

 private:
  friend struct YamlMapping;

  YamlValue(YamlContent content, size_t allowed_bytes);

  // Another value of the same file.
  YamlValue Part(const YAML::Node& node, int line, std::string name) const;
  // Counts a read of this value and of `bytes` more. Once it has failed, it always does.
  absl::Status Spend(size_t bytes = 0) const;

  std::shared_ptr<const YAML::Node> node_;  // Assigning to a YAML::Node would change the document.
  int line_ = 0;                            // From 0.
  std::string name_;
  YamlContent content_;
  std::shared_ptr<size_t> bytes_left_;
};

struct YamlMapping {
  // For an absent key, a value that is not set and has the mapping's line.
  YamlValue operator[](const std::string& key) const;

  YamlValue self;
  std::map<std::string, YamlValue> entries;
};

}  // namespace millrace::config
