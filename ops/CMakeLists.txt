cameo_layer(EXCLUDE "counted_new\\.cc")
target_link_libraries(cameo_ops PRIVATE fmt::fmt)

# This replaces operator new, so only the command links it.
add_library(cameo_counted_new OBJECT resources/counted_new.cc)
target_link_libraries(cameo_counted_new PRIVATE cameo_ops cameo_ops_internals)

# Casts are a hot path of 16-bit models, and their loops need the vectoriser.
set_source_files_properties(tensors/convert.cc PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)

find_package(PkgConfig REQUIRED)
pkg_check_modules(regular_expressions REQUIRED IMPORTED_TARGET re2)
target_link_libraries(cameo_ops PRIVATE PkgConfig::regular_expressions)
