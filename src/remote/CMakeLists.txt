find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)

# libprotobuf's reading of the wire formats, which tests and benchmarks compare ours with.
# Include "remote/testing/remote_v1.pb.h" or "remote/testing/remote_v2.pb.h".
if(BUILD_TESTING)
  find_package(Protobuf REQUIRED)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${generated})
  add_library(millrace_remote_oracle STATIC)
  foreach(name IN ITEMS remote_v1 remote_v2)
    set(proto ${CMAKE_CURRENT_SOURCE_DIR}/testing/${name}.proto)
    set(stem ${generated}/remote/testing/${name})
    add_custom_command(
      OUTPUT ${stem}.pb.cc ${stem}.pb.h
      COMMAND protobuf::protoc -I${PROJECT_SOURCE_DIR}/src --cpp_out=${generated} ${proto}
      DEPENDS ${proto}
      VERBATIM)
    target_sources(millrace_remote_oracle PRIVATE ${stem}.pb.cc)
  endforeach()
  set_target_properties(millrace_remote_oracle PROPERTIES
                        UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF)
  target_compile_options(millrace_remote_oracle PRIVATE -w)
  target_include_directories(millrace_remote_oracle SYSTEM PUBLIC ${generated})
  target_link_libraries(millrace_remote_oracle PUBLIC protobuf::libprotobuf)
endif()

millrace_library(remote LAYER 5 USES base model codec storage LINKS PkgConfig::snappy PkgConfig::zstd
                 TEST_LINKS millrace_remote_oracle)
