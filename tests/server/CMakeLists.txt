cameo_test_suite(server_tests cameo_server)

# This builds the scheduler and the pool again, with ThreadSanitizer. That is quick enough for CI, while the whole
# preset is not.
file(GLOB scheduler ${PROJECT_SOURCE_DIR}/server/scheduler/*.cc)
add_executable(race_tests EXCLUDE_FROM_ALL scheduler_test.cc ../engine/runtime/thread_pool_test.cc ${scheduler}
                                           ${PROJECT_SOURCE_DIR}/engine/runtime/threads/thread_pool.cc)
target_link_libraries(race_tests PRIVATE cameo_server cameo_engine_internals cameo_ops_internals GTest::gtest_main)
target_compile_options(race_tests PRIVATE -O0 -g1 -fsanitize=thread)
target_link_options(race_tests PRIVATE -fsanitize=thread)
set_target_properties(race_tests PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
