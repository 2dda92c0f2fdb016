find_package(absl REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(gRPC CONFIG REQUIRED)
find_package(RapidJSON CONFIG REQUIRED)

# Debian's CMake package for libzip demands the command-line tools too.
find_package(PkgConfig REQUIRED)
pkg_check_modules(file_formats REQUIRED IMPORTED_TARGET libjpeg libpng libzip re2)

# This is the library for users' programs. It needs no engine, but its header shares the engine's types.
add_library(cameo_client STATIC client.cc)
target_include_directories(cameo_client PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                               $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/engine/include>)
target_link_libraries(cameo_client PUBLIC cameo_ops PRIVATE cameo_proto gRPC::grpc++ fmt::fmt)

cameo_layer(EXCLUDE "^client\\.cc" "cli/main\\.cc" "^python/")
target_link_libraries(
  cameo_clients
  PUBLIC cameo_server cameo_engine fmt::fmt CLI11::CLI11
  PRIVATE cameo_client cameo_codecs absl::strings PkgConfig::file_formats)

add_executable(cameo cli/main.cc)
target_link_libraries(cameo PRIVATE cameo_clients cameo_clients_internals)
# A sanitizer brings an operator new of its own.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  target_link_libraries(cameo PRIVATE cameo_counted_new)
endif()

# These only parse flags or make calls, and their libraries take long to optimize.
set_source_files_properties(cli/main.cc cli/flags/file_flags.cc cli/flags/picture_flags.cc cli/flags/text_flags.cc cli/serve/serve.cc cli/serve/triton_flags.cc
                            client.cc PROPERTIES COMPILE_OPTIONS -O0)

if(CAMEO_PYTHON)
  add_subdirectory(python)
endif()
