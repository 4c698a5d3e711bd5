#pragma once

// What a request's tenants, and VictoriaMetrics's parameters extra_label and extra_filters[], make
// of it. Errors are InvalidArgument, and name the parameter.

#include "base/status.h"
#include "http/net/message.h"
#include "tenancy/scope.h"
#include "tenancy/tenant_appender.h"

namespace millrace::api {

enum class BodyKind : uint8_t { kMayBeForm, kData };

// A proxy puts the parameters in the URL. So if the URL has one of them, a form's values of that
// one are ignored: they could widen the scope.
absl::StatusOr<tenancy::Scope> ScopeOfRead(const http::RequestView& request, BodyKind body);

// extra_filters[] does not apply to a write.
absl::StatusOr<tenancy::WriteOrigin> OriginOfWrite(const http::RequestView& request,
                                                   tenancy::Accounts& accounts);

}  // namespace millrace::api
