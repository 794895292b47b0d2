cmake_minimum_required(VERSION 3.25)
project(Ridge VERSION 0.1.0 LANGUAGES CXX)

option(RIDGE_TESTS "Build the tests and benchmarks" OFF)
option(RIDGE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(RIDGE_TSAN "Build a small server with ThreadSanitizer" OFF)
option(RIDGE_WERROR "Treat compiler warnings as errors" OFF)

include(cmake/Compiler.cmake)
include(cmake/Targets.cmake)
include(cmake/Nvcc.cmake)
include(cmake/Kernels.cmake)

# Each part may include only the parts before it.
foreach(part base report quant format text graph models hardware gpu vgpu backends collectives engine perf hub server capi cli)
  add_subdirectory(src/${part})
endforeach()
include(cmake/Install.cmake)
add_subdirectory(python)

if(RIDGE_TSAN)
  include(cmake/SmallServer.cmake)
endif()
if(RIDGE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
