cameo_layer()
target_link_libraries(cameo_engine PUBLIC cameo_ops PRIVATE cameo_ops_internals fmt::fmt)

find_package(Protobuf REQUIRED)
target_link_libraries(cameo_engine PRIVATE protobuf::libprotobuf)

find_package(TBB REQUIRED)
find_package(hwy REQUIRED)
target_link_libraries(cameo_engine PRIVATE TBB::tbb hwy::hwy Threads::Threads)
set_source_files_properties(runtime/engine.cc PROPERTIES COMPILE_DEFINITIONS CAMEO_VERSION="${PROJECT_VERSION}")
