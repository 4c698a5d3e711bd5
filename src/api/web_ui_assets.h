#pragma once

#include <span>
#include <string_view>

namespace millrace::api {

// One file of the web UI, embedded in the binary.
struct WebUiAsset {
  std::string_view name;
  std::string_view content_type;
  std::string_view hash;  // Of `plain`, in hexadecimal.
  std::string_view plain;
  std::string_view gzipped;
};

// The build generates the definition from ui/.
std::span<const WebUiAsset> WebUiAssets();

}  // namespace millrace::api
