# Makes `millrace_web_ui_assets`, which holds the bundled page, and third-party-licenses.txt. That
# file ends with the contents of MILLRACE_LINKED_LICENSES, if this names a file.
#
# All happens in the build folder, so the source tree may be read-only, and what a developer has in
# ui/node_modules does not matter.

find_program(NODE NAMES node nodejs REQUIRED)
find_program(NPM npm REQUIRED)

# A copy changes only with its contents, so npm runs again only for another set of packages.
set(manifests package.json package-lock.json .npmrc)
foreach(manifest IN LISTS manifests)
  configure_file(${manifest} ${manifest} COPYONLY)
endforeach()
list(TRANSFORM manifests PREPEND ${CMAKE_CURRENT_BINARY_DIR}/)

set(installed ${CMAKE_CURRENT_BINARY_DIR}/packages_installed)
add_custom_command(
  OUTPUT ${installed}
  COMMAND ${NPM} ci --omit=dev --prefer-offline --loglevel=error --no-update-notifier
  COMMAND ${CMAKE_COMMAND} -E touch ${installed}
  DEPENDS ${manifests}
  COMMENT "Installing the web UI's packages"
  VERBATIM)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/* bundler/*)
set(assets ${CMAKE_CURRENT_BINARY_DIR}/web_ui_assets.cc)
set(licenses ${PROJECT_BINARY_DIR}/third-party-licenses.txt)
add_custom_command(
  OUTPUT ${assets} ${licenses}
  COMMAND ${CMAKE_COMMAND} -E rm -rf src bundler
  COMMAND ${CMAKE_COMMAND} -E copy_directory ${CMAKE_CURRENT_SOURCE_DIR}/src src
  COMMAND ${CMAKE_COMMAND} -E copy_directory ${CMAKE_CURRENT_SOURCE_DIR}/bundler bundler
  COMMAND ${NODE} bundler/main.js ${assets} ${licenses} ${MILLRACE_LINKED_LICENSES}
  DEPENDS ${installed} ${sources} ${MILLRACE_LINKED_LICENSES}
  COMMENT "Bundling the web UI"
  VERBATIM)

add_library(millrace_web_ui_assets STATIC ${assets})
target_include_directories(millrace_web_ui_assets PRIVATE ${PROJECT_SOURCE_DIR}/src)
set_target_properties(millrace_web_ui_assets PROPERTIES UNITY_BUILD OFF)
