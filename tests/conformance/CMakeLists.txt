add_library(case_files STATIC case_files.cc)
target_link_libraries(case_files PUBLIC cameo_engine PRIVATE fmt::fmt)
target_compile_options(case_files INTERFACE -O0)

add_executable(run_cases run_cases.cc)
target_link_libraries(run_cases PRIVATE case_files)

add_executable(compare_paths compare_paths.cc)
target_link_libraries(compare_paths PRIVATE case_files cameo_engine_internals)
