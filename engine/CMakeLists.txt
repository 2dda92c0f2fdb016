# The engine's layers, from the lowest up. Each sees only its own folder and those that it names.
find_package(Boost 1.81 CONFIG REQUIRED)
find_package(hwy REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Protobuf REQUIRED)
find_package(TBB REQUIRED)
pkg_check_modules(image_codecs REQUIRED IMPORTED_TARGET libjpeg libpng libwebp libwebpdemux)

cameo_engine_layer(cameo_codecs codecs)
target_link_libraries(cameo_codecs PRIVATE PkgConfig::image_codecs)

cameo_engine_layer(cameo_graph graph)

cameo_engine_layer(cameo_compiler compiler USES graph PUBLIC_HEADERS model_info.h model_options.h onnx_values.h)
target_link_libraries(cameo_compiler PRIVATE protobuf::libprotobuf)
target_include_directories(cameo_compiler SYSTEM PRIVATE ${Boost_INCLUDE_DIRS})

cameo_engine_layer(cameo_executors executors USES compiler graph EXCLUDE "^executors/gpu/"
                   PUBLIC_HEADERS devices.h model_info.h model_options.h plugin.h report.h)
target_link_libraries(cameo_executors PRIVATE hwy::hwy ${CMAKE_DL_LIBS})

# Each Highway target compiles the vector kernels again, and a processor without AVX2 is too rare to earn two of its own.
# SVE's vectors have no fixed size, so they cannot be the arrays of sums that the kernels keep in registers.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  target_compile_definitions(cameo_executors PRIVATE "HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
else()
  target_compile_definitions(cameo_executors PRIVATE "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4)")
endif()

# The runtime is the top layer, so its target is the one that programs link.
cameo_engine_layer(cameo_engine runtime USES executors compiler graph codecs)
target_include_directories(cameo_engine PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(cameo_engine PRIVATE TBB::tbb hwy::hwy Threads::Threads)
set_source_files_properties(runtime/engine.cc PROPERTIES COMPILE_DEFINITIONS CAMEO_VERSION="${PROJECT_VERSION}")

# The tasks decode photos with the engine's codecs. Only tests see the whole folder.
cameo_view_of(codecs_view FOLDERS codecs)
target_include_directories(cameo_codecs INTERFACE $<BUILD_INTERFACE:${codecs_view}>)
cameo_expose_folder()

add_subdirectory(executors/gpu)
