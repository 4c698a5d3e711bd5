#include "formats/queries/document.h"

#include <algorithm>

#include <simdjson.h>
#include <yaml-cpp/yaml.h>

#include "base/text.h"
#include "base/yaml_text.h"
#include "formats/text/text_decoding.h"

namespace millrace::formats {
namespace {

constexpr size_t kMaxDocumentBytes = 64 << 20;
constexpr int kMaxDocumentDepth = 100;

// Limits the size of the tree, since an alias in YAML may repeat much, or hold itself.
class DocumentBuilder {
 public:
  absl::Status Add(simdjson::dom::element json, int depth, DocumentNode& out) {
    if (simdjson::dom::object object; json.get(object) == simdjson::SUCCESS) {
      for (const auto [key, value] : object)
        MR_TRY(Add(value, depth + 1, out.children.emplace_back(DocumentNode{std::string(key)})));
    } else if (simdjson::dom::array array; json.get(array) == simdjson::SUCCESS) {
      for (const simdjson::dom::element item : array)
        MR_TRY(Add(item, depth + 1, out.children.emplace_back()));
    } else if (std::string_view text; json.get(text) == simdjson::SUCCESS) {
      out.text = text;
    } else if (!json.is_null()) {
      out.text = simdjson::minify(json);
    }
    return Count(out, depth);
  }

  absl::Status Add(const YAML::Node& yaml, int depth, DocumentNode& out) {
    if (yaml.IsScalar()) out.text = yaml.Scalar();
    MR_TRY(Count(out, depth));
    for (const auto& item : yaml) {
      DocumentNode& child = out.children.emplace_back();
      if (yaml.IsMap()) child.key = item.first.Scalar();
      MR_TRY(Add(yaml.IsMap() ? item.second : YAML::Node(item), depth + 1, child));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Count(const DocumentNode& node, int depth) {
    bytes_ += sizeof(node) + node.key.size() + node.text.size();
    if (depth <= kMaxDocumentDepth && bytes_ <= kMaxDocumentBytes) return absl::OkStatus();
    return absl::InvalidArgumentError(Cat("it is nested over ", kMaxDocumentDepth,
                                          " deep, or expands to over ", kMaxDocumentBytes,
                                          " bytes"));
  }

  size_t bytes_ = 0;
};

absl::StatusOr<std::string> DocumentAsUtf8(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  if (!text.starts_with("\xff\xfe") && !text.starts_with("\xfe\xff")) return std::string(text);
  StringSource in(text);
  MR_ASSIGN(const std::unique_ptr<ByteSource> decoded, DecodedToUtf8(in, "utf-16"));
  std::string utf8(text.size() / 2 * 3, '\0');
  MR_ASSIGN(const size_t size, decoded->ReadFully(utf8));
  utf8.resize(size);
  return utf8;
}

}  // namespace

const DocumentNode& DocumentNode::operator[](std::string_view name) const {
  static const DocumentNode kAbsent;
  const auto found = std::ranges::find(children, name, &DocumentNode::key);
  return found == children.end() ? kAbsent : *found;
}

absl::StatusOr<DocumentNode> ParseDocument(std::string_view text) {
  if (text.size() > kMaxDocumentBytes)
    return absl::InvalidArgumentError(Cat("it is over ", kMaxDocumentBytes, " bytes"));
  MR_ASSIGN(const std::string utf8, DocumentAsUtf8(text));
  if (!IsValidUtf8(utf8) || utf8.find('\0') != std::string::npos)
    return absl::InvalidArgumentError("it is not text in UTF-8");
  DocumentNode root;
  DocumentBuilder builder;
  simdjson::dom::parser parser;
  if (simdjson::dom::element json; parser.parse(utf8).get(json) == simdjson::SUCCESS) {
    MR_TRY(builder.Add(json, 0, root));
    return root;
  }
  // YAML::LoadAll() never ends if a document is followed by a stray comma, so each is loaded alone.
  int64_t line = 1;
  for (std::string_view rest = utf8; !rest.empty();) {
    const std::string document(rest.substr(0, std::min(rest.find("\n---"), rest.size() - 1) + 1));
    try {
      MR_TRY(builder.Add(YAML::Load(document), 0, root.children.emplace_back()));
    } catch (const YAML::Exception& error) {
      if (const std::optional<int> tab = LineIndentedWithTab(document, error.mark.line);
          tab && !document.starts_with('{')) {
        return absl::InvalidArgumentError(
            Cat("line ", line + *tab, " is indented with a tab; YAML needs spaces"));
      }
      return absl::InvalidArgumentError(
          Cat("line ", line + error.mark.line, ": neither JSON nor YAML: ", Quote(error.msg)));
    }
    line += std::ranges::count(document, '\n');
    rest.remove_prefix(document.size());
  }
  return root;
}

}  // namespace millrace::formats
