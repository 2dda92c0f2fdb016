find_package(absl REQUIRED)
find_package(CURL 7.85 REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(RapidJSON CONFIG REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(task_libraries REQUIRED IMPORTED_TARGET libexif libutf8proc oniguruma re2)
pkg_check_modules(sndfile REQUIRED sndfile>=1.1)
pkg_check_modules(sound_codecs REQUIRED libmpg123>=1.27 vorbis)
pkg_check_modules(soxr REQUIRED soxr)

cameo_layer()
target_link_libraries(
  cameo_tasks
  PUBLIC cameo_engine
  PRIVATE cameo_codecs cameo_ops_internals absl::flat_hash_map absl::strings fmt::fmt OpenSSL::Crypto
          PkgConfig::task_libraries ZLIB::ZLIB csv ${CMAKE_DL_LIBS})

# These libraries are loaded on first use, so only their headers are needed here. Packages bundle them by these targets.
function(cameo_loads_later target file soname)
  file(REAL_PATH ${file} real_file)
  add_library(${target} SHARED IMPORTED GLOBAL)
  set_target_properties(${target} PROPERTIES IMPORTED_LOCATION ${real_file} IMPORTED_SONAME ${soname})
endfunction()
target_include_directories(cameo_tasks SYSTEM PRIVATE ${CURL_INCLUDE_DIRS} ${sndfile_INCLUDE_DIRS}
                                                      ${sound_codecs_INCLUDE_DIRS} ${soxr_INCLUDE_DIRS})
cameo_loads_later(libcurl ${CURL_LIBRARIES} libcurl.so.4)
cameo_loads_later(libsndfile ${sndfile_LINK_LIBRARIES} libsndfile.so.1)
cameo_loads_later(libsoxr ${soxr_LINK_LIBRARIES} libsoxr.so.0)

# These run once for each load, and mostly wait on disks and sockets.
file(GLOB unhurried folders/*.cc hub/*.cc)
set_source_files_properties(${unhurried} PROPERTIES COMPILE_OPTIONS -O1)
# A template or a schema is read once for each request, which then runs for far longer.
file(GLOB unhurried jinja/*.cc chat/*.cc grammar/json_schema.cc generation/generator.cc decoding/settings.cc)
set_source_files_properties(${unhurried} PROPERTIES COMPILE_OPTIONS -O1)
# Pooling, Dense and the scaling of photos need the vectoriser, and the Fourier transform needs its loops unrolled.
set_source_files_properties(embedding/modules.cc pictures/resample.cc speech/mel_filters.cc
                            PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
