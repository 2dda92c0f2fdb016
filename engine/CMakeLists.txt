cameo_layer(EXCLUDE "^executors/gpu/")
target_link_libraries(cameo_engine PUBLIC cameo_ops PRIVATE cameo_ops_internals fmt::fmt)

find_package(Protobuf REQUIRED)
target_link_libraries(cameo_engine PRIVATE protobuf::libprotobuf)

find_package(TBB REQUIRED)
find_package(hwy REQUIRED)
target_link_libraries(cameo_engine PRIVATE TBB::tbb hwy::hwy Threads::Threads ${CMAKE_DL_LIBS})
set_source_files_properties(runtime/engine.cc PROPERTIES COMPILE_DEFINITIONS CAMEO_VERSION="${PROJECT_VERSION}")

# Each Highway target compiles the vector kernels again, and a processor without AVX2 is too rare to earn two of its own.
# SVE's vectors have no fixed size, so they cannot be the arrays of sums that the kernels keep in registers.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  target_compile_definitions(cameo_engine PRIVATE "HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
else()
  target_compile_definitions(cameo_engine PRIVATE "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4)")
endif()

add_subdirectory(executors/gpu)
