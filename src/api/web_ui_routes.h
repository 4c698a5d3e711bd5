#pragma once

#include "http/server/route.h"

namespace millrace::api {

// The handler of "/". The web UI's links are relative, so it works under any path that ends in "/".
void ServeWebUi(const http::RequestView& request, http::ResponseWriter& writer);
// The handler of "/assets/*".
void ServeWebUiAsset(const http::RequestView& request, http::ResponseWriter& writer);
// The handler of "/graph", where Prometheus's links lead, as those of a template's graphLink do.
void RedirectToQueryView(const http::RequestView& request, http::ResponseWriter& writer);

}  // namespace millrace::api
