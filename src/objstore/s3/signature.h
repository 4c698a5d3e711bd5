#pragma once

// Amazon's Signature Version 4, for S3. libcurl 7.88 has it too, but neither sorts nor encodes what
// it signs.

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace millrace::objstore {

struct AccessKeys {
  std::string id;
  std::string secret;
  std::string session_token;  // Only temporary keys have one.
};

// A query's parameters, not encoded, or a request's headers, with names in lower case.
using Fields = std::map<std::string, std::string>;

// Percent-encodes all but letters, digits, "-._~" and the characters of `kept`.
std::string UriEncode(std::string_view text, std::string_view kept = "");
// Each parameter has its "=", as in "uploads=".
std::string EncodeQuery(const Fields& parameters);

std::string Sha256Hex(std::string_view bytes);
std::string Md5Base64(std::string_view bytes);

struct SignedParts {
  std::string_view method;
  std::string_view path;   // Encoded, as it is sent.
  std::string_view query;  // From EncodeQuery().
  std::string_view body_sha256;
  std::string_view region;
  int64_t time_ms = 0;
};

// Signs all `headers`, which must include "host", and adds those that carry the signature.
void Sign(const SignedParts& request, const AccessKeys& keys, Fields& headers);

}  // namespace millrace::objstore
