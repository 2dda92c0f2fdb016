# This file says what `cmake --install` and CPack deliver. The components are `runtime` (the command), `development`
# (the libraries, for find_package(cameo)) and, only when asked for, `bundled` (the shared libraries that the command
# needs).
include(CMakePackageConfigHelpers)

# Unlike a RUNPATH, an RPATH also applies to the libraries' own dependencies. If nothing is bundled, the loader finds
# the system's libraries.
set_target_properties(cameo PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/cameo" INSTALL_RPATH_USE_LINK_PATH ON
                                       BUILD_WITH_INSTALL_RPATH ON)
target_link_options(cameo PRIVATE LINKER:--disable-new-dtags)

# Otherwise CMake pads a plug-in's RUNPATH with empty entries until it is installed, and the loader reads each of those
# as the working directory.
foreach(plugin IN ITEMS cameo_opencl cameo_cuda)
  if(TARGET ${plugin})
    set_target_properties(${plugin} PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
  endif()
endforeach()

install(TARGETS cameo RUNTIME_DEPENDENCY_SET needed COMPONENT runtime)
install(FILES deploy/cameo.service DESTINATION lib/systemd/system COMPONENT runtime)
install(DIRECTORY docs/ DESTINATION share/doc/cameo COMPONENT runtime)
if(NOT CMAKE_CROSSCOMPILING)
  install(IMPORTED_RUNTIME_ARTIFACTS libcurl libsndfile libsoxr RUNTIME_DEPENDENCY_SET needed
          LIBRARY DESTINATION lib/cameo COMPONENT bundled EXCLUDE_FROM_ALL)
  install(RUNTIME_DEPENDENCY_SET needed PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|resolv)\\.so"
          LIBRARY DESTINATION lib/cameo COMPONENT bundled EXCLUDE_FROM_ALL)
endif()

foreach(name IN ITEMS ops codecs graph compiler executors engine tasks proto client ops_internals tasks_internals proto_internals)
  set_target_properties(cameo_${name} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS cameo_${name} EXPORT cameo ARCHIVE DESTINATION lib COMPONENT development INCLUDES DESTINATION include)
endforeach()
target_compile_features(cameo_ops INTERFACE $<INSTALL_INTERFACE:cxx_std_20>)
install(DIRECTORY ops/include/ engine/include/ tasks/include/ clients/include/ DESTINATION include COMPONENT development)
install(EXPORT cameo NAMESPACE cameo:: FILE cameo-targets.cmake DESTINATION lib/cmake/cameo COMPONENT development)
write_basic_package_version_file(cameo-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/cameo-config.cmake ${PROJECT_BINARY_DIR}/cameo-config-version.cmake DESTINATION lib/cmake/cameo
        COMPONENT development)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PROJECT_CONFIG_FILE ${PROJECT_SOURCE_DIR}/cmake/packages.cmake)
set(CPACK_SYSTEM_NAME linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)
