cmake_minimum_required(VERSION 3.25)
project(millrace VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(CTest)
include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Library.cmake)
include(cmake/Licenses.cmake)

# In layer order. A library may use only those of lower layers.
foreach(folder IN ITEMS
    src/base src/model src/io src/http src/codec src/index src/wal src/objstore src/storage src/head
    src/block src/tenancy src/promql src/db src/backup src/query_cache src/remote src/arrow src/thanos
    src/peers src/gotemplate src/notifier src/rules src/shipping
    src/otlp src/config src/formats ui src/api src/server src/cli bench examples tests/promql fuzz)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)  # A container's context has no tests.
    add_subdirectory(${folder})
  endif()
endforeach()

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/Install.cmake)
  include(cmake/Package.cmake)
endif()
