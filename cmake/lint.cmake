# The `tidy` target: clang-tidy on every C++ source in the tree. A file is checked again only when its object changes.
find_program(CLANG_TIDY NAMES clang-tidy-22 clang-tidy)

function(cameo_collect_tidy_stamps directory)
  get_directory_property(targets DIRECTORY ${directory} BUILDSYSTEM_TARGETS)
  get_directory_property(binary_dir DIRECTORY ${directory} BINARY_DIR)
  foreach(target IN LISTS targets)
    get_target_property(is_listed ${target} EXPORT_COMPILE_COMMANDS)
    if(NOT is_listed)
      continue()
    endif()
    get_target_property(sources ${target} SOURCES)
    list(FILTER sources INCLUDE REGEX "\\.cc$")
    list(FILTER sources EXCLUDE REGEX "\\.pb\\.cc$")
    foreach(source IN LISTS sources)
      cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${directory})
      file(RELATIVE_PATH local ${directory} ${source})
      file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${source})
      string(REPLACE "/" "." stamp ${name})
      add_custom_command(
        OUTPUT tidy/${stamp}
        COMMAND ${CLANG_TIDY} --quiet -p ${PROJECT_BINARY_DIR} ${source}
        COMMAND ${CMAKE_COMMAND} -E touch tidy/${stamp}
        DEPENDS ${binary_dir}/CMakeFiles/${target}.dir/${local}.o ${PROJECT_SOURCE_DIR}/.clang-tidy
        COMMENT "clang-tidy ${name}")
      set_property(GLOBAL APPEND PROPERTY CAMEO_TIDY_STAMPS tidy/${stamp})
    endforeach()
  endforeach()
  get_directory_property(children DIRECTORY ${directory} SUBDIRECTORIES)
  foreach(child IN LISTS children)
    cameo_collect_tidy_stamps(${child})
  endforeach()
endfunction()

if(CLANG_TIDY AND CMAKE_GENERATOR STREQUAL "Ninja")
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/tidy)
  cameo_collect_tidy_stamps(${PROJECT_SOURCE_DIR})
  get_property(stamps GLOBAL PROPERTY CAMEO_TIDY_STAMPS)
  add_custom_target(tidy DEPENDS ${stamps})
endif()
