cmake_minimum_required(VERSION 3.25)
project(cameo VERSION 0.1.0 DESCRIPTION "An ONNX inference server" LANGUAGES C CXX)

option(BUILD_TESTING "Build the tests" ON)
include(cmake/toolchain.cmake)
include(cmake/layers.cmake)

find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

add_subdirectory(ops)
add_subdirectory(engine)
add_subdirectory(proto)
add_subdirectory(server)
add_subdirectory(clients)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()

include(cmake/install.cmake)
include(cmake/lint.cmake)
