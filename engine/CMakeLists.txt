cameo_layer(EXCLUDE "^executors/gpu/")
target_link_libraries(cameo_engine PUBLIC cameo_ops PRIVATE cameo_ops_internals fmt::fmt)

find_package(Protobuf REQUIRED)
target_link_libraries(cameo_engine PRIVATE protobuf::libprotobuf)

find_package(TBB REQUIRED)
find_package(hwy REQUIRED)
target_link_libraries(cameo_engine PRIVATE TBB::tbb hwy::hwy Threads::Threads ${CMAKE_DL_LIBS})
set_source_files_properties(runtime/engine.cc PROPERTIES COMPILE_DEFINITIONS CAMEO_VERSION="${PROJECT_VERSION}")

# Each Highway target compiles the vector kernels again, and a processor without AVX2 is too rare to earn two of its own.
target_compile_definitions(cameo_engine PRIVATE "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4)")

add_subdirectory(executors/gpu)
