cameo_layer()
target_link_libraries(cameo_ops PRIVATE fmt::fmt)

# Casts are a hot path of 16-bit models, and their loops need the vectoriser.
set_source_files_properties(tensors/convert.cc PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)

find_package(PkgConfig REQUIRED)
pkg_check_modules(regular_expressions REQUIRED IMPORTED_TARGET re2)
target_link_libraries(cameo_ops PRIVATE PkgConfig::regular_expressions)
