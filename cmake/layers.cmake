# Makes the current top-level folder a library, cameo_<folder>, of every source file below it but those in EXCLUDE.
#
# Headers are included by their path from the root, as "ops/sizes/dim.h". The root is on no include path, though. A
# target sees a folder only through that folder's cameo_<folder>_internals, so an include of a higher layer fails to
# build.
function(cameo_layer)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "" EXCLUDE)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  cameo_expose_folder()

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cc)
  foreach(pattern IN LISTS arg_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX ${pattern})
  endforeach()
  add_library(cameo_${folder} STATIC ${sources})
  target_link_libraries(cameo_${folder} PRIVATE cameo_${folder}_internals)
  if(IS_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/include)
    target_include_directories(cameo_${folder} PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
  endif()
endfunction()

# Defines cameo_<folder>_internals, which puts the current folder alone on the include path.
function(cameo_expose_folder)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  set(root ${PROJECT_BINARY_DIR}/layers/${folder})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${folder} SYMBOLIC)
  add_library(cameo_${folder}_internals INTERFACE)
  target_include_directories(cameo_${folder}_internals INTERFACE $<BUILD_INTERFACE:${root}>)
endfunction()

# Makes an include folder that links to only these folders and public headers of the engine, and sets `name` to its path.
function(cameo_view_of name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FOLDERS;PUBLIC_HEADERS")
  set(root ${PROJECT_BINARY_DIR}/layers/${name})
  file(REMOVE_RECURSE ${root})
  file(MAKE_DIRECTORY ${root}/engine ${root}/cameo)
  foreach(folder IN LISTS arg_FOLDERS)
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/engine/${folder} ${root}/engine/${folder} SYMBOLIC)
  endforeach()
  foreach(header IN LISTS arg_PUBLIC_HEADERS)
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/engine/include/cameo/${header} ${root}/cameo/${header} SYMBOLIC)
  endforeach()
  set(${name} ${root} PARENT_SCOPE)
endfunction()

# Makes one folder of the engine a library. It can include ops/, itself, the folders in USES and the PUBLIC_HEADERS.
function(cameo_engine_layer target folder)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" EXCLUDE "USES;PUBLIC_HEADERS")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${folder}/*.cc)
  if(arg_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX ${arg_EXCLUDE})
  endif()
  add_library(${target} STATIC ${sources})
  cameo_view_of(${folder} FOLDERS ${folder} ${arg_USES} PUBLIC_HEADERS ${arg_PUBLIC_HEADERS})
  target_include_directories(${target} PRIVATE ${${folder}})
  list(TRANSFORM arg_USES PREPEND cameo_)
  target_link_libraries(${target} PUBLIC cameo_ops PRIVATE ${arg_USES} cameo_ops_internals fmt::fmt)
endfunction()
