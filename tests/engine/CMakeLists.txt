# The benchmarks of kernels build their graphs with this too.
add_library(engine_harness STATIC harness.cc networks.cc)
target_link_libraries(engine_harness PUBLIC cameo_engine cameo_engine_internals cameo_ops_internals
                                            cameo_tests_internals fmt::fmt GTest::gtest)
target_compile_options(engine_harness PUBLIC -O0)

cameo_test_suite(engine_test engine_harness)
