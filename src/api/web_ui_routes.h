#pragma once

#include "http/server/route.h"

namespace millrace {

// The handler of "/". The page's links are relative, so it works under any path that ends in "/".
void ServeWebUi(const RequestView& request, ResponseWriter& writer);
// The handler of "/assets/*".
void ServeWebUiAsset(const RequestView& request, ResponseWriter& writer);

}  // namespace millrace
