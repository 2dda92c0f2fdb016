add_executable(run_cases run_cases.cc)
target_link_libraries(run_cases PRIVATE cameo_engine fmt::fmt)
target_compile_options(run_cases PRIVATE -O0)
