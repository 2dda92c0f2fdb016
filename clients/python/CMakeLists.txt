# The Python package. A build puts it in build/python, and pip installs the component `python`.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS core/*.cc)
nanobind_add_module(cameo_python NB_DOMAIN cameo NB_SUPPRESS_WARNINGS PROTECT_STACK NOSTRIP ${sources})
target_link_libraries(cameo_python PRIVATE cameo_tasks fmt::fmt Python::NumPy)

# The process may hold other builds of the same templates and libraries, so the module shows only its entry point.
target_link_options(cameo_python PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/core/exports.map)

set(package ${PROJECT_BINARY_DIR}/python/cameo)
set_target_properties(
  cameo_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH "$ORIGIN/lib/cameo"
                          INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
file(MAKE_DIRECTORY ${package})
file(GLOB files CONFIGURE_DEPENDS cameo/*.*)
foreach(file IN LISTS files ITEMS ${PROJECT_BINARY_DIR}/bin ${PROJECT_BINARY_DIR}/lib)
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS cameo_python LIBRARY DESTINATION . COMPONENT python)
  install(TARGETS cameo RUNTIME DESTINATION bin COMPONENT python)
endif()
