#pragma once

#include "http/server/route.h"

namespace millrace {

// The handler of "/". The page's links are relative, so it works under any path that ends in "/".
void ServePage(const RequestView& request, Exchange& exchange);
// The handler of "/assets/*".
void ServePageAsset(const RequestView& request, Exchange& exchange);

}  // namespace millrace
