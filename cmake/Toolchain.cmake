# Warnings, sanitizers, and the tools that shorten a build where they are installed.

set(MILLRACE_SANITIZERS "" CACHE STRING "The value of -fsanitize=, if any")

add_compile_options(-Wall -Wextra -Wshadow -Wnon-virtual-dtor -Werror)
add_compile_options($<$<CXX_COMPILER_ID:Clang>:-Wthread-safety>)
# A fused multiply-add rounds differently, and stored values must decode alike on every machine.
add_compile_options(-ffp-contract=off)
# Aggregates with default member values are filled by designated initializers, in part.
add_compile_options(-Wno-missing-field-initializers)
# A failed check names its file from the project's root, wherever that was.
add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)

if(MILLRACE_SANITIZERS)
  add_compile_options(-fsanitize=${MILLRACE_SANITIZERS} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${MILLRACE_SANITIZERS})
endif()

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER
      ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${CCACHE})
endif()

find_program(MOLD mold)
if(MOLD)
  add_link_options(-fuse-ld=mold)
endif()
