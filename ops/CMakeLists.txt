cameo_layer()
target_link_libraries(cameo_ops PRIVATE fmt::fmt)
