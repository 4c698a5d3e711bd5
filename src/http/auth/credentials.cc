#include "http/auth/credentials.h"

#include <crypt.h>

#include <algorithm>
#include <memory>
#include <optional>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/rand.h>

#include "base/text.h"
#include "base/text_scan.h"
#include "http/net/message.h"

namespace millrace::http {
namespace {

constexpr size_t kMaxRememberedLogins = 4096;

// What follows `scheme` in an Authorization header.
std::optional<std::string_view> AfterScheme(std::string_view header, std::string_view scheme) {
  if (!EqualsIgnoreCase(TakeUntil(header, ' '), scheme)) return std::nullopt;
  return header.substr(std::min(header.find_first_not_of(' '), header.size()));
}

// name:password, if the header has that.
std::optional<std::string> LoginOf(std::string_view header) {
  const std::optional<std::string_view> encoded = AfterScheme(header, "Basic");
  std::string login;
  if (!encoded || !absl::Base64Unescape(ToAbsl(*encoded), &login)) return std::nullopt;
  // crypt() would ignore everything after a NUL, so a password with one is rejected.
  if (login.find(':') == login.npos || login.find('\0') != login.npos) return std::nullopt;
  return login;
}

bool PasswordMatches(std::string_view password, const std::string& hash) {
  constexpr size_t kBytesThatBcryptReads = 72;
  const auto scratch = std::make_unique<crypt_data>();
  const std::string phrase(password.substr(0, kBytesThatBcryptReads));
  const char* result = crypt_rn(phrase.c_str(), hash.c_str(), scratch.get(), sizeof(crypt_data));
  // Only the digest counts: the last character of the salt has spare bits, which crypt() clears.
  constexpr size_t kDigestStart = 29;
  return result != nullptr && std::string_view(result).size() == hash.size() &&
         CRYPTO_memcmp(result + kDigestStart, hash.data() + kDigestStart,
                       hash.size() - kDigestStart) == 0;
}

}  // namespace

std::string Sha256(std::string_view text) {
  static const EVP_MD* const algorithm = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  std::string digest(32, '\0');
  MR_CHECK(EVP_Digest(text.data(), text.size(), reinterpret_cast<unsigned char*>(digest.data()),
                      nullptr, algorithm, nullptr) == 1);
  return digest;
}

bool IsBcryptHash(std::string_view text) {
  if (text.size() != 60) return false;
  const std::string_view version = text.substr(0, 4);
  const std::string_view cost = text.substr(4, 2);
  const auto is_digit = [](char c) { return absl::ascii_isalnum(c) || c == '.' || c == '/'; };
  return (version == "$2a$" || version == "$2b$" || version == "$2y$") &&
         std::ranges::all_of(cost, absl::ascii_isdigit) && cost >= "04" && cost <= "31" &&
         text[6] == '$' && std::ranges::all_of(text.substr(7), is_digit);
}

Credentials::Credentials(const std::vector<WebUser>& users, const std::vector<WebToken>& tokens,
                         const Credentials* previous) {
  MR_CHECK(RAND_bytes(reinterpret_cast<unsigned char*>(salt_.data()), salt_.size()) == 1);
  for (const WebUser& user : users) {
    users_[user.name] = {{Cat("the user ", Quote(user.name)), user.permissions, user.tenants},
                         user.name,
                         user.bcrypt_hash};
  }
  for (const WebToken& token : tokens) {
    tokens_[token.digest] = {Cat("the token ", Quote(token.name)), token.permissions,
                             token.tenants};
  }
  if (previous == nullptr) return;
  salt_ = previous->salt_;
  const MutexLock lock(previous->mutex_);
  for (const auto& [key, before] : previous->valid_logins_) {
    const auto now = users_.find(before->name);
    if (now != users_.end() && now->second.bcrypt_hash == before->bcrypt_hash)
      valid_logins_[key] = &now->second;
  }
}

Credentials::Identity Credentials::Identify(std::string_view authorization) const {
  if (const auto token = AfterScheme(authorization, "Bearer")) return {FindToken(*token)};
  const std::optional<std::string> login = LoginOf(authorization);
  if (!login) return {};
  const Identity known = users_.empty() ? Identity() : Recall(KeyOf(*login));
  if (known.principal != nullptr) return known;
  const Principal* token = FindToken(std::string_view(*login).substr(login->find(':') + 1));
  return token != nullptr ? Identity{token} : known;
}

void Credentials::Check(std::string_view authorization) const {
  const std::optional<std::string> login = LoginOf(authorization);
  if (!login || users_.empty()) return;
  const std::string key = KeyOf(*login);
  if (!Recall(key).needs_check) return;

  std::string_view password = *login;
  const auto user = users_.find(ToAbsl(TakeUntil(password, ':')));
  const bool exists = user != users_.end();
  // Hashes the password even for an unknown user, so that timing does not reveal which users exist.
  const bool matches =
      PasswordMatches(password, (exists ? user : users_.begin())->second.bcrypt_hash);

  const MutexLock lock(mutex_);
  if (exists && matches) {
    if (valid_logins_.size() >= users_.size() + kMaxRememberedLogins) valid_logins_.clear();
    valid_logins_[key] = &user->second;
  } else {
    if (invalid_logins_.size() >= kMaxRememberedLogins) invalid_logins_.clear();
    invalid_logins_.insert(key);
  }
}

const Credentials::Principal* Credentials::FindToken(std::string_view token) const {
  if (tokens_.empty() || token.empty()) return nullptr;
  const auto found = tokens_.find(Sha256(token));
  return found != tokens_.end() ? &found->second : nullptr;
}

std::string Credentials::KeyOf(std::string_view login) const {
  return Sha256(Cat(std::string_view(salt_.data(), salt_.size()), login));
}

Credentials::Identity Credentials::Recall(const std::string& key) const {
  const MutexLock lock(mutex_);
  const auto found = valid_logins_.find(key);
  if (found != valid_logins_.end()) return {&found->second->principal};
  return {.needs_check = !invalid_logins_.contains(key)};
}

}  // namespace millrace::http
