# find_package(cameo [COMPONENTS engine tasks client]) gives cameo::engine, cameo::tasks and cameo::client; by
# default, the engine and the client.
# They are static, so each component looks for the libraries that it links, and no others.
include(CMakeFindDependencyMacro)
if(NOT cameo_FIND_COMPONENTS)
  set(cameo_FIND_COMPONENTS engine client)
endif()

find_dependency(fmt)
find_dependency(Threads)
find_dependency(Protobuf)
find_dependency(PkgConfig)
pkg_check_modules(regular_expressions REQUIRED QUIET IMPORTED_TARGET re2)
if("tasks" IN_LIST cameo_FIND_COMPONENTS)
  pkg_check_modules(task_libraries REQUIRED QUIET IMPORTED_TARGET libexif libutf8proc oniguruma re2)
  find_dependency(absl)
  find_dependency(OpenSSL)
  find_dependency(ZLIB)
endif()
if("engine" IN_LIST cameo_FIND_COMPONENTS OR "tasks" IN_LIST cameo_FIND_COMPONENTS)
  pkg_check_modules(image_codecs REQUIRED QUIET IMPORTED_TARGET libjpeg libpng libwebp libwebpdemux)
  find_dependency(hwy)
  find_dependency(TBB)
endif()
if("client" IN_LIST cameo_FIND_COMPONENTS)
  find_dependency(gRPC CONFIG)
endif()

include(${CMAKE_CURRENT_LIST_DIR}/cameo-targets.cmake)
