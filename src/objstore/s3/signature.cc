#include "objstore/s3/signature.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>

#include "base/text.h"
#include "base/time_text.h"

namespace millrace::objstore {
namespace {

std::string DigestOf(const EVP_MD* kind, std::string_view bytes) {
  unsigned char digest[EVP_MAX_MD_SIZE];
  unsigned size = 0;
  MR_CHECK(EVP_Digest(bytes.data(), bytes.size(), digest, &size, kind, nullptr) == 1);
  return {digest, digest + size};
}

std::string HmacSha256(std::string_view key, std::string_view text) {
  unsigned char digest[EVP_MAX_MD_SIZE];
  unsigned size = 0;
  MR_CHECK(HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
                reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest,
                &size) != nullptr);
  return {digest, digest + size};
}

}  // namespace

std::string UriEncode(std::string_view text, std::string_view kept) {
  std::string encoded;
  for (const char c : text) {
    if (absl::ascii_isalnum(c) || c == '-' || c == '.' || c == '_' || c == '~' ||
        kept.find(c) != kept.npos) {
      encoded += c;
    } else {
      absl::StrAppendFormat(&encoded, "%%%02X", static_cast<uint8_t>(c));
    }
  }
  return encoded;
}

std::string EncodeQuery(const Fields& parameters) {
  Fields encoded;  // Sorted by the encoded names.
  for (const auto& [name, value] : parameters) encoded[UriEncode(name)] = UriEncode(value);
  return absl::StrJoin(encoded, "&", absl::PairFormatter("="));
}

std::string Sha256Hex(std::string_view bytes) {
  return absl::BytesToHexString(DigestOf(EVP_sha256(), bytes));
}

std::string Md5Base64(std::string_view bytes) {
  return absl::Base64Escape(DigestOf(EVP_md5(), bytes));
}

void Sign(const SignedParts& request, const AccessKeys& keys, Fields& headers) {
  const std::string time = FormatTimeAs("%Y%m%dT%H%M%SZ", request.time_ms);
  headers["x-amz-date"] = time;
  headers["x-amz-content-sha256"] = request.body_sha256;
  if (!keys.session_token.empty()) headers["x-amz-security-token"] = keys.session_token;

  std::string canonical = Cat(request.method, "\n", request.path, "\n", request.query, "\n");
  std::string names;
  for (auto& [name, value] : headers) {
    absl::RemoveExtraAsciiWhitespace(&value);
    canonical += Cat(name, ":", value, "\n");
    names += Cat(names.empty() ? "" : ";", name);
  }
  canonical += Cat("\n", names, "\n", request.body_sha256);

  const std::vector<std::string> scope_parts = {time.substr(0, 8), std::string(request.region),
                                                "s3", "aws4_request"};
  std::string key = Cat("AWS4", keys.secret);
  for (const std::string& part : scope_parts) key = HmacSha256(key, part);
  const std::string scope = absl::StrJoin(scope_parts, "/");
  const std::string signature =
      HmacSha256(key, Cat("AWS4-HMAC-SHA256\n", time, "\n", scope, "\n", Sha256Hex(canonical)));
  headers["authorization"] =
      Cat("AWS4-HMAC-SHA256 Credential=", keys.id, "/", scope, ",SignedHeaders=", names,
          ",Signature=", absl::BytesToHexString(signature));
}

}  // namespace millrace::objstore
