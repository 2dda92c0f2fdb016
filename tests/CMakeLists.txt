find_package(GTest REQUIRED)
include(GoogleTest)
cameo_expose_folder()

# Builds every *_test.cc below the current folder into one GoogleTest program, linked to the given libraries.
function(cameo_test_suite name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *_test.cc)
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE ${ARGN} cameo_tests_internals fmt::fmt GTest::gtest_main)
  # The code under test is optimized; optimizing the tests too would double the build's time.
  target_compile_options(${name} PRIVATE -O0)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300)
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
if(CAMEO_ENGINE_ONLY)
  list(FILTER suites INCLUDE REGEX "/(ops|engine)/CMakeLists.txt$")
endif()
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
