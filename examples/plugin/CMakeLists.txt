# This builds on its own, against an installed cameo:
#
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=/opt/cameo && cmake --build build
cmake_minimum_required(VERSION 3.18)
project(cameo_example_plugin C)

find_path(CAMEO_INCLUDE_DIR cameo/plugin.h REQUIRED)

add_library(example MODULE example.c)
set_target_properties(example PROPERTIES PREFIX "" C_STANDARD 99 C_VISIBILITY_PRESET hidden)
target_include_directories(example PRIVATE ${CAMEO_INCLUDE_DIR})
target_link_libraries(example PRIVATE m)
