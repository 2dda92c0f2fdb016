find_package(CLI11 CONFIG REQUIRED)
find_package(gRPC CONFIG REQUIRED)
find_package(RapidJSON CONFIG REQUIRED)

# Debian's CMake package for libzip demands the command-line tools too.
find_package(PkgConfig REQUIRED)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)

cameo_layer(EXCLUDE "cli/main\\.cc")
target_link_libraries(cameo_clients PUBLIC cameo_engine fmt::fmt CLI11::CLI11
                                    PRIVATE cameo_proto cameo_server gRPC::grpc++ PkgConfig::libzip)

add_executable(cameo cli/main.cc)
target_link_libraries(cameo PRIVATE cameo_clients cameo_clients_internals)

# These only parse flags and make one call, and their libraries take long to optimize.
set_source_files_properties(cli/main.cc cli/serve.cc remote_model.cc PROPERTIES COMPILE_OPTIONS -O0)
