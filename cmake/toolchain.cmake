# Compiler and linker settings that every target shares.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

# A run spends its time in the cpu kernels, which set their own optimization level. Elsewhere -O3 only slows the build.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# The libraries also go into shared objects, such as a Python module. Nothing replaces their functions there, so the
# compiler may still inline them.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-fno-semantic-interposition)

# A request gives the same bits wherever its values fall in a vector, so only the source may fuse a multiply and an add.
add_compile_options(-ffp-contract=off)

# Sizes are signed throughout, and ops are aggregates with defaults. GCC 12 gives the last three warnings falsely, in
# libstdc++.
add_compile_options(-Wall -Wextra -Wno-sign-compare -Wno-missing-field-initializers
                    "$<$<CXX_COMPILER_ID:GNU>:-Wno-restrict;-Wno-maybe-uninitialized;-Wno-array-bounds>")

find_program(CCACHE ccache)
if(CCACHE)
  # Relative paths let every checkout share one cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${CCACHE})
endif()

find_program(MOLD mold)
if(MOLD AND NOT CMAKE_CROSSCOMPILING)
  add_link_options(-fuse-ld=mold)
endif()
add_link_options(LINKER:--as-needed)
