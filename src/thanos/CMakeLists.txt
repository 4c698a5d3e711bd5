find_package(OpenSSL REQUIRED)
# Not by pkg-config, which is very slow to walk gRPC's tree of Abseil libraries.
find_library(GRPCPP_LIBRARY grpc++ REQUIRED)
find_library(GRPC_LIBRARY grpc REQUIRED)
find_library(GPR_LIBRARY gpr REQUIRED)

millrace_library(thanos LAYER 6 USES base model codec storage tenancy remote
                 LINKS ${GRPCPP_LIBRARY} ${GRPC_LIBRARY} ${GPR_LIBRARY} PkgConfig::xxhash
                       OpenSSL::SSL absl::cord absl::synchronization)
