# The GPU executor is built into one plug-in for each driver whose libraries are found. The only header of cameo's that
# it sees is plugin.h.
option(CAMEO_OPENCL "Build the opencl plug-in, if OpenCL is found" ON)
option(CAMEO_CUDA "Build the cuda plug-in, if the CUDA toolkit is found" ON)

set(CMAKE_CXX_VISIBILITY_PRESET hidden)

file(GLOB sources CONFIGURE_DEPENDS *.cc kernels/*.cc)
add_library(cameo_gpu OBJECT EXCLUDE_FROM_ALL ${sources})
target_include_directories(cameo_gpu PUBLIC ../../include)
target_link_libraries(cameo_gpu PUBLIC fmt::fmt)

add_custom_target(plugins)

function(cameo_gpu_module driver)
  file(GLOB sources CONFIGURE_DEPENDS ${driver}/*.cc)
  add_library(cameo_${driver} MODULE ${sources})
  target_link_libraries(cameo_${driver} PRIVATE cameo_gpu ${ARGN})
  target_link_options(cameo_${driver} PRIVATE LINKER:--no-undefined)
  set_target_properties(cameo_${driver} PROPERTIES PREFIX "" OUTPUT_NAME ${driver}
                                                   LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/cameo/plugins)
  add_dependencies(plugins cameo_${driver})

  set_target_properties(cameo_${driver} PROPERTIES INSTALL_RPATH "$ORIGIN/.." INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS cameo_${driver} LIBRARY DESTINATION lib/cameo/plugins COMPONENT ${driver})
endfunction()

# Defines the component <driver>_bundled, which is installed only when asked for. It holds the libraries that match the
# patterns, each under the name that it is loaded by.
function(cameo_bundle_for driver)
  file(GLOB libraries ${ARGN})
  foreach(library IN LISTS libraries)
    file(REAL_PATH ${library} file)
    cmake_path(GET library FILENAME name)
    install(FILES ${file} DESTINATION lib/cameo RENAME ${name} COMPONENT ${driver}_bundled EXCLUDE_FROM_ALL)
  endforeach()
endfunction()

if(CAMEO_OPENCL)
  find_package(OpenCL QUIET)
  if(OpenCL_FOUND)
    cameo_gpu_module(opencl OpenCL::OpenCL)
    cameo_bundle_for(opencl ${OpenCL_LIBRARY}.1)
  else()
    message(STATUS "No opencl plug-in: OpenCL was not found")
  endif()
endif()

if(CAMEO_CUDA)
  find_package(CUDAToolkit 12 QUIET)
  if(CUDAToolkit_FOUND)
    cameo_gpu_module(cuda CUDA::cuda_driver CUDA::nvrtc CUDA::cublasLt)
    # NVRTC loads its built-in functions as it runs, so those are named too.
    cameo_bundle_for(cuda ${CUDA_nvrtc_LIBRARY}.?? ${CUDA_cublasLt_LIBRARY}.??
                     ${CUDAToolkit_LIBRARY_DIR}/libnvrtc-builtins.so.??.?)
  else()
    message(STATUS "No cuda plug-in: CUDA 12 or later was not found")
  endif()
endif()
