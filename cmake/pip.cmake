# pip cannot install the system's packages, so before anything else can fail, its build says which are missing.
file(READ ${CMAKE_CURRENT_SOURCE_DIR}/Makefile makefile)
string(REPLACE "\\\n" "" makefile "${makefile}")
string(REGEX MATCH "\nREQUIRED_PACKAGES :=([^\n]*)" line "${makefile}")
separate_arguments(packages UNIX_COMMAND "${CMAKE_MATCH_1}")
if(NOT EXISTS ${Python_INCLUDE_DIR}/Python.h)
  list(APPEND packages python3-dev)
endif()

set(missing)
foreach(package IN LISTS packages)
  execute_process(COMMAND dpkg-query --show --showformat "\${db:Status-Status} " ${package} OUTPUT_VARIABLE status
                  ERROR_QUIET)
  if(NOT " ${status}" MATCHES " installed ")
    string(APPEND missing " ${package}")
  endif()
endforeach()

cmake_host_system_information(RESULT release QUERY DISTRIB_VERSION_CODENAME)
if(missing AND release STREQUAL bookworm)
  message(FATAL_ERROR "cameo needs packages that are missing. Install them, and try again:\n"
                      "  sudo apt-get install --no-install-recommends${missing}\n")
elseif(missing)
  message(WARNING "This is not Debian 12. If the build fails, install your system's versions of:\n ${missing}\n")
endif()
