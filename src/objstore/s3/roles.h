#pragma once

// Temporary keys from the services of Amazon's cloud. Each function returns nullopt unless the
// config or the environment names its role, and sends no request itself.

#include <optional>

#include "objstore/s3/credentials.h"

namespace millrace::objstore {

using RoleSource = absl::StatusOr<std::optional<CredentialSource>>;

// Exchanges the token of AWS_WEB_IDENTITY_TOKEN_FILE at STS, as on Kubernetes.
RoleSource WebIdentitySource(const S3Config& config, const Variables& variables);
// Asks the endpoint of AWS_CONTAINER_CREDENTIALS_FULL_URI or _RELATIVE_URI.
RoleSource ContainerRoleSource(const S3Config& config, const Variables& variables);
// Asks version 2 of the instance metadata service.
RoleSource InstanceRoleSource(const S3Config& config, const Variables& variables);

}  // namespace millrace::objstore
