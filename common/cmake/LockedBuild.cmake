# cmake -D SHELL=<bash> -D TARGET=<target> -P LockedBuild.cmake
#
# Runs build.sh while no other ./run is building, and prints its exit code. CMake has a lock and a count of processors
# on every system, and the shell has neither.
cmake_minimum_required(VERSION 3.25)

set(lock ${CMAKE_CURRENT_LIST_DIR}/../../build/lock)
file(LOCK ${lock} TIMEOUT 0 RESULT_VARIABLE refusal)
if(refusal MATCHES "^Timeout")  # anything else comes from a file system that has no locks
  message("run: waiting for another build")
  file(LOCK ${lock})
endif()

if(NOT DEFINED ENV{CMAKE_BUILD_PARALLEL_LEVEL})
  include(ProcessorCount)
  ProcessorCount(processors)
  if(processors)
    set(ENV{CMAKE_BUILD_PARALLEL_LEVEL} ${processors})
  endif()
endif()

execute_process(COMMAND ${SHELL} ${CMAKE_CURRENT_LIST_DIR}/build.sh ${TARGET} RESULT_VARIABLE status)
message(STATUS "exit ${status}")
