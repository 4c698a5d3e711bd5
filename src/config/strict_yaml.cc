#include "config/strict_yaml.h"

#include <algorithm>
#include <optional>
#include <set>
#include <sstream>
#include <utility>

#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include "base/text_scan.h"
#include "base/yaml_text.h"

namespace millrace::config {
namespace {

// At a comma outside brackets, yaml-cpp finds an empty document again and again, and LoadAll()
// fills the memory with them. This handler throws there instead.
class StrayCommaCheck final : public YAML::EventHandler {
  using Mark = const YAML::Mark&;
  using Text = const std::string&;

  void OnDocumentStart(Mark mark) override {
    if (std::exchange(last_start_, mark.pos) == mark.pos)
      throw YAML::ParserException(mark, "unexpected character");
  }
  void OnDocumentEnd() override {}
  void OnNull(Mark, YAML::anchor_t) override {}
  void OnAlias(Mark, YAML::anchor_t) override {}
  void OnScalar(Mark, Text, YAML::anchor_t, Text) override {}
  void OnSequenceStart(Mark, Text, YAML::anchor_t, YAML::EmitterStyle::value) override {}
  void OnSequenceEnd() override {}
  void OnMapStart(Mark, Text, YAML::anchor_t, YAML::EmitterStyle::value) override {}
  void OnMapEnd() override {}

  int last_start_ = -1;
};

// Text that is copied from a web page may have these. They look like spaces, but are letters to
// YAML.
constexpr std::string_view kNoBreakSpace = "\xc2\xa0";

// To follow an error at line `last`, counted from 0.
std::string NoBreakSpaceHint(std::string_view text, int last) {
  for (int line = 0; line <= last && !text.empty(); ++line) {
    const std::string_view rest = TakeUntil(text, '\n');
    if (rest.find(kNoBreakSpace) < rest.find('#'))
      return Cat("; line ", line + 1, " has a no-break space");
  }
  return "";
}

}  // namespace

YamlValue::YamlValue(YamlContent content, size_t allowed_bytes)
    : content_(content), bytes_left_(std::make_shared<size_t>(allowed_bytes)) {}

YamlValue YamlValue::Part(const YAML::Node& node, int line, std::string name) const {
  YamlValue part = *this;
  part.node_ = node.IsNull() ? nullptr : std::make_shared<const YAML::Node>(node);
  part.line_ = line;
  part.name_ = std::move(name);
  return part;
}

absl::Status YamlValue::Spend(size_t bytes) const {
  constexpr size_t kBytesPerValue = 64;
  *bytes_left_ -= std::min(*bytes_left_, kBytesPerValue + name_.size() + bytes);
  return *bytes_left_ > 0 ? absl::OkStatus() : Error("aliases repeat too much of the file");
}

absl::StatusOr<YamlValue> YamlValue::Load(std::string_view yaml, YamlContent content) {
  // yaml-cpp does not treat a lone CR as a line end, so a leading comment would hide the whole
  // file.
  const std::string text = absl::StrReplaceAll(ToAbsl(yaml), {{"\r\n", "\n"}, {"\r", "\n"}});
  // Enough for a file without aliases, even if its values are single letters.
  const YamlValue file(content, 100 * text.size() + (16 << 20));
  try {
    std::istringstream stream(text);
    YAML::Parser parser(stream);
    for (StrayCommaCheck check; parser.HandleNextDocument(check);) {
    }
    YamlValue document = file;
    for (const YAML::Node& node : YAML::LoadAll(text)) {
      const YamlValue next = file.Part(node, node.Mark().line, "");
      if (document.is_set() && next.is_set()) return next.Error("a second YAML document begins");
      if (next.is_set()) document = next;
    }
    return document;
  } catch (const YAML::Exception& error) {
    if (const std::optional<int> line = LineIndentedWithTab(text, error.mark.line)) {
      return file.Part({}, *line, "this is not YAML")
          .Error("the line is indented with a tab; use spaces");
    }
    // What follows a colon in yaml-cpp's message is quoted from the file.
    const size_t end = content == YamlContent::kSecret ? error.msg.find(':') : std::string::npos;
    return file.Part({}, error.mark.line, "this is not YAML")
        .Error(error.msg.substr(0, end) + NoBreakSpaceHint(text, error.mark.line));
  }
}

absl::Status YamlValue::Error(std::string_view cause) const {
  return absl::InvalidArgumentError(
      Cat("line ", line_ + 1, ": ", name_, name_.empty() ? "" : ": ", cause));
}

absl::StatusOr<YamlMapping> YamlValue::Mapping(const std::vector<std::string>& known) const {
  const std::string names = absl::StrJoin(known, ", ");
  YamlMapping mapping = {*this};
  // This mapping, and then those that it merges, depth first. The first to have a key wins.
  std::vector<YamlValue> pending = {*this};
  std::set<int> visited;  // By position in the file. Aliases can form a cycle.
  while (!pending.empty()) {
    const YamlValue source = std::move(pending.back());
    pending.pop_back();
    if (!source.is_set()) continue;
    MR_TRY(source.Spend());
    if (!source.node_->IsMap()) {
      return source.Error(
          Cat("expected a mapping", known.empty() ? "" : " with the keys: ", names));
    }
    if (!visited.insert(source.node_->Mark().pos).second) continue;
    std::set<std::string> seen;
    for (const auto& entry : *source.node_) {
      const std::string& key = entry.first.Scalar();
      const bool is_known = std::ranges::find(known, key) != known.end();
      const std::string shown = content_ == YamlContent::kSecret ? "" : Cat(" ", Quote(key));
      const std::string name = known.empty() && !name_.empty() ? name_ + shown : name_;
      const YamlValue value = Part(entry.second, entry.first.Mark().line, is_known ? key : name);
      MR_TRY(value.Spend(key.size()));
      if (key.empty()) return value.Error("a key must be text, and not empty");
      if (!seen.insert(key).second) return value.Error("this key is there twice");
      if (key == "<<" && entry.first.Tag() == "?") {  // Not in quotes.
        const std::vector<YamlValue> merged = value.List().value_or(std::vector{value});
        pending.insert(pending.end(), merged.rbegin(), merged.rend());
      } else if (is_known || known.empty()) {
        mapping.entries.emplace(key, value);
      } else if (key.find(kNoBreakSpace) != std::string::npos) {
        return value.Error("the key has a no-break space; use plain ones");
      } else {
        return value.Error(Cat("unknown key", shown, "; expected: ", names));
      }
    }
  }
  return mapping;
}

absl::StatusOr<std::vector<YamlValue>> YamlValue::List() const {
  std::vector<YamlValue> items;
  if (!is_set()) return items;
  MR_TRY(Spend());
  if (!node_->IsSequence()) return Error("expected a list");
  for (const YAML::Node& item : *node_)
    MR_TRY(items.emplace_back(Part(item, item.Mark().line, name_)).Spend());
  return items;
}

absl::StatusOr<std::string> YamlValue::Text() const {
  if (!is_set()) return "";
  if (!node_->IsScalar()) return Error("expected text; put it in quotes");
  MR_TRY(Spend(node_->Scalar().size()));
  return node_->Scalar();
}

absl::StatusOr<std::vector<std::string>> YamlValue::Texts() const {
  MR_ASSIGN(const std::vector<YamlValue> items, List());
  std::vector<std::string> texts;
  for (const YamlValue& item : items) {
    MR_ASSIGN(texts.emplace_back(), item.Text());
  }
  return texts;
}

absl::StatusOr<bool> YamlValue::Bool(bool if_absent) const {
  bool value = if_absent;
  if (is_set() && !YAML::convert<bool>::decode(*node_, value))
    return Error("expected true or false");
  return value;
}

YamlValue YamlMapping::operator[](const std::string& key) const {
  const auto found = entries.find(key);
  return found != entries.end() ? found->second : self.Part({}, self.line_, key);
}

}  // namespace millrace::config
