# find_package(cameo [COMPONENTS engine client]) gives cameo::engine and cameo::client; by default, both.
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
if("engine" IN_LIST cameo_FIND_COMPONENTS)
  pkg_check_modules(image_codecs REQUIRED QUIET IMPORTED_TARGET libjpeg libpng libwebp libwebpdemux)
  find_dependency(hwy)
  find_dependency(TBB)
endif()
if("client" IN_LIST cameo_FIND_COMPONENTS)
  find_dependency(gRPC CONFIG)
endif()

include(${CMAKE_CURRENT_LIST_DIR}/cameo-targets.cmake)
