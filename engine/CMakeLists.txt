cameo_layer()
target_link_libraries(cameo_engine PUBLIC cameo_ops PRIVATE cameo_ops_internals fmt::fmt)

find_package(Protobuf REQUIRED)
target_link_libraries(cameo_engine PRIVATE protobuf::libprotobuf)
