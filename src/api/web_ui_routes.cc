#include "api/web_ui_routes.h"

#include <algorithm>
#include <string>

#include "api/parameters.h"
#include "api/reply_body.h"
#include "api/web_ui_assets.h"
#include "base/text.h"
#include "http/client/client.h"

namespace millrace::api {
namespace {

constexpr std::string_view kIndexName = "index.html";

// Allows no resource from another origin, no inline style, no parsing of strings as HTML, and no
// inline script but that of index.html.
constexpr std::string_view kWebUiPolicy =
    "default-src 'none'; script-src 'self' 'sha256-ejjC1AvnzhlIL082cSDvSWwXCC3j7jS5+/wQQVAOetE='; "
    "style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

const WebUiAsset* FindWebUiAsset(std::string_view name) {
  const std::span<const WebUiAsset> assets = WebUiAssets();
  const auto found = std::ranges::find(assets, name, &WebUiAsset::name);
  return found == assets.end() ? nullptr : &*found;
}

http::Response WebUiAssetResponse(const WebUiAsset& asset, const http::RequestView& request) {
  const bool gzip = AcceptsGzip(request.header("Accept-Encoding"));
  const std::string tag = Cat("\"", asset.hash, gzip ? "-gzip" : "", "\"");
  const std::string_view held = request.header("If-None-Match");
  const bool is_held = held == "*" || held.find(tag) != std::string_view::npos;

  http::Response response(304);
  if (!is_held) {
    response =
        http::Response(200, asset.content_type, std::string(gzip ? asset.gzipped : asset.plain));
    if (gzip) response.AddHeader("Content-Encoding", "gzip");
  }
  response.AddHeader("ETag", tag);
  // Browsers revalidate on each load, so an upgrade shows at once.
  response.AddHeader("Cache-Control", "no-cache");
  response.AddHeader("Vary", "Accept-Encoding");
  response.AddHeader("Content-Security-Policy", kWebUiPolicy);
  response.AddHeader("Referrer-Policy", "same-origin");
  return response;
}

}  // namespace

void ServeWebUi(const http::RequestView& request, http::ResponseWriter& writer) {
  writer.Reply(WebUiAssetResponse(*FindWebUiAsset(kIndexName), request));
}

void ServeWebUiAsset(const http::RequestView& request, http::ResponseWriter& writer) {
  const std::string_view name = request.path.substr(request.path.rfind('/') + 1);
  const WebUiAsset* asset = name == kIndexName ? nullptr : FindWebUiAsset(name);
  writer.Reply(asset ? WebUiAssetResponse(*asset, request)
                     : http::Response::Text(404, Cat("there is no asset ", Quote(name))));
}

void RedirectToQueryView(const http::RequestView& request, http::ResponseWriter& writer) {
  const absl::StatusOr<Parameters> parameters = Parameters::FromQuery(request);
  if (!parameters.ok())
    return writer.Reply(http::Response::Text(400, std::string(parameters.status().message())));
  const std::string_view tab = parameters->Get("g0.tab");
  std::string view = "./#/query";
  http::AddParameter(view, "expr", parameters->Get("g0.expr"));
  http::AddParameter(view, "show", tab == "1" || tab == "table" ? "table" : "");
  http::Response response = http::Response::Text(302, "see the web UI");
  response.AddHeader("Location", view);
  writer.Reply(response);
}

}  // namespace millrace::api
