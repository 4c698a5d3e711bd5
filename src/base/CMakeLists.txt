find_package(spdlog REQUIRED)
pkg_check_modules(isal REQUIRED IMPORTED_TARGET GLOBAL libisal)

millrace_library(base LAYER 0
  LINKS absl::status absl::statusor absl::strings absl::str_format absl::time absl::flat_hash_map
        absl::flat_hash_set absl::cleanup absl::any_invocable spdlog::spdlog PkgConfig::isal
        Threads::Threads)
