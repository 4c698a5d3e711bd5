#include "formats/queries/query_file.h"

#include <algorithm>
#include <optional>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include "base/text.h"

namespace millrace::formats {
namespace {

// Every schema of dashboards and rules calls a query `expr`, so the search knows little else.
class SavedQueryFinder {
 public:
  // What a node inherits from those around it.
  struct Scope {
    const GrafanaVariables* variables = nullptr;
    const DocumentNode* library = nullptr;  // The panels that the dashboard shares with others.
    std::string_view title;
    std::string_view ref_id;
    bool is_for_prometheus = true;
    bool is_embedded = false;
  };

  SavedQueryFinder(const VariableValues& given, QueryTimes times) : given_(given), times_(times) {}

  absl::Status Search(const DocumentNode& node, Scope scope) {
    std::optional<GrafanaVariables> variables;
    if (IsDashboard(node) && scope.variables == nullptr) {
      scope.library = &node["__elements"];
      const DocumentNode& declared = node["templating"]["list"];
      scope.variables = &variables.emplace(declared.children.empty() ? node["variables"] : declared,
                                           given_, times_);
    }
    for (const char* key : {"title", "record", "alert"}) {
      if (!node[key].text.empty()) scope.title = node[key].text;
    }
    if (!node["refId"].text.empty()) scope.ref_id = node["refId"].text;
    if (const std::string& type = SourceType(node); !type.empty() && type != "datasource") {
      scope.is_for_prometheus =
          absl::StrContains(type, "prometheus") || absl::StrContains(type, "metrics-datasource");
    }
    if (scope.is_for_prometheus) Add(node["expr"].text, scope);
    if (scope.library != nullptr) CheckLibraryPanel(node, scope);

    for (const DocumentNode& child : node.children) {
      if (node.key == "data" && IsFileName(child.key) && !scope.is_embedded) {
        const absl::StatusOr<DocumentNode> file = ParseDocument(child.text);
        MR_TRY(Annotate(file.status(), Quote(child.key)));
        MR_TRY(Search(*file, {.is_embedded = true}));
      } else if (child.key != "labels" &&
                 (child.key != "annotations" || scope.variables != nullptr)) {
        MR_TRY(Search(child, scope));
      }
    }
    return absl::OkStatus();
  }

  std::vector<SavedQuery> Take() { return std::move(queries_); }

 private:
  static bool IsDashboard(const DocumentNode& node) {
    return std::ranges::any_of(node.children, [](const DocumentNode& child) {
      return child.key == "panels" || child.key == "rows" || child.key == "elements" ||
             child.key == "targets";
    });
  }

  // A key of a ConfigMap.
  static bool IsFileName(std::string_view key) {
    return key.ends_with(".json") || key.ends_with(".yml") || key.ends_with(".yaml") ||
           key.ends_with(".rules");
  }

  // That of a panel or a query, of a query in Grafana's schema 2, or of a group of vmalert.
  static const std::string& SourceType(const DocumentNode& node) {
    if (node["kind"].text == "DataQuery") return node["group"].text;
    if (node.key == "query") return node["kind"].text;
    return node["rules"].children.empty() ? node["datasource"]["type"].text : node["type"].text;
  }

  // Grafana keeps such a panel's queries elsewhere, unless it exports the dashboard for sharing.
  void CheckLibraryPanel(const DocumentNode& panel, const Scope& scope) {
    const std::string& uid = panel["libraryPanel"]["uid"].text;
    const auto is_it = [&uid](const DocumentNode& element) { return element["uid"].text == uid; };
    if (uid.empty() || !panel["targets"].children.empty() ||
        std::ranges::any_of(scope.library->children, is_it)) {
      return;
    }
    queries_.push_back({.place = std::string(scope.title.substr(0, 200)),
                        .text = Cat("the library panel ", Quote(uid.substr(0, 200))),
                        .obstacle = "its queries are not in the file; export the dashboard for "
                                    "sharing externally"});
  }

  void Add(const std::string& expr, const Scope& scope) {
    SavedQuery query = {.text = std::string(absl::StripAsciiWhitespace(expr))};
    if (query.text.empty()) return;
    query.place =
        Cat(scope.title.substr(0, 200), scope.title.empty() || scope.ref_id.empty() ? "" : ", ",
            scope.ref_id.substr(0, 200));
    if (scope.variables != nullptr) {
      const absl::StatusOr<std::string> expanded = scope.variables->Expand(query.text);
      query.obstacle = std::string(expanded.status().message());
      if (expanded.ok()) query.text = *expanded;
    }
    queries_.push_back(std::move(query));
  }

  const VariableValues& given_;
  const QueryTimes times_;
  std::vector<SavedQuery> queries_;
};

}  // namespace

absl::StatusOr<std::vector<SavedQuery>> ReadSavedQueries(std::string_view text,
                                                         const VariableValues& variables,
                                                         QueryTimes times) {
  MR_ASSIGN(const DocumentNode root, ParseDocument(text));
  SavedQueryFinder finder(variables, times);
  MR_TRY(finder.Search(root, {}));
  return finder.Take();
}

}  // namespace millrace::formats
