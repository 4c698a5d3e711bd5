#pragma once

// The environment variables and host names that Amazon's tools agree on.

#include <initializer_list>
#include <string>
#include <string_view>

#include "base/text.h"
#include "http/net/secret_file.h"
#include "objstore/bucket_config.h"

namespace millrace::objstore {

// The first of them that is set, without the line end that a value from a file often has.
inline std::string FirstVariable(const Variables& variables,
                                 std::initializer_list<const char*> names) {
  for (const char* name : names) {
    std::string value(http::TrimSecret(variables(name)));
    if (!value.empty()) return value;
  }
  return "";
}

inline std::string RegionVariable(const Variables& variables) {
  return FirstVariable(variables, {"AWS_REGION", "AWS_DEFAULT_REGION"});
}

// For a client of `url`. The CAs of AWS_CA_BUNDLE count unless `access` names its own.
inline absl::StatusOr<http::ClientAccess> WithCaBundle(http::ClientAccess access,
                                                       std::string_view url,
                                                       const Variables& variables) {
  if (!access.ca_file.empty() || !url.starts_with("https://")) return access;
  access.ca_file = FirstVariable(variables, {"AWS_CA_BUNDLE"});
  if (!access.ca_file.empty())
    MR_TRY(Annotate(http::ReadSecretFile(access.ca_file).status(), "AWS_CA_BUNDLE"));
  return access;
}

// The global one if `region` is empty.
inline std::string AmazonEndpoint(std::string_view service, std::string_view region) {
  return Cat("https://", service, region.empty() ? "" : ".", region, ".amazonaws.com",
             region.starts_with("cn-") ? ".cn" : "");
}

}  // namespace millrace::objstore
