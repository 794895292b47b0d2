# A project of its own, which `make arm` builds with cmake/aarch64.cmake: the CPU backend and the cases of `ridge check`.
# It needs no library that is compiled for Arm.
cmake_minimum_required(VERSION 3.25)
project(RidgeArm LANGUAGES CXX)
cmake_path(SET PROJECT_SOURCE_DIR NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../../..)
string(REGEX REPLACE "/$" "" PROJECT_SOURCE_DIR ${PROJECT_SOURCE_DIR})

option(RIDGE_UNITY "" ON)
include(${PROJECT_SOURCE_DIR}/cmake/Compiler.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/Targets.cmake)
add_compile_options(-Wno-psabi)

add_library(fmt::fmt INTERFACE IMPORTED GLOBAL)
target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)
file(WRITE ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/fmt-config.cmake "")
add_library(ridge_format STATIC ${PROJECT_SOURCE_DIR}/src/format/tensor.cpp ${PROJECT_SOURCE_DIR}/src/format/tensor_views.cpp)
target_link_libraries(ridge_format PUBLIC ridge_quant)
foreach(part base quant graph hardware backends/common backends/reference backends/cpu backends/check)
  add_subdirectory(${PROJECT_SOURCE_DIR}/src/${part} ${part})
endforeach()

add_executable(check_set check_set.cpp)
target_link_libraries(check_set PRIVATE ridge_check ridge_cpu ridge_reference)

enable_testing()
# ridge_check_set(SET PROCESSOR filters...)
function(ridge_check_set set processor)
  add_test(NAME ${set}_on_${processor} COMMAND check_set ${set} ${ARGN})
  set_tests_properties(${set}_on_${processor} PROPERTIES ENVIRONMENT QEMU_CPU=${processor})
endfunction()

# Each runs on the oldest core that has it. The two NEON sets differ only in the products of several tokens.
ridge_check_set(portable cortex-a53 /Q4_K/ /F16/)
ridge_check_set(neon-dot cortex-a76)
ridge_check_set(neon-i8mm max linear/)
ridge_check_set(neon-dot cortex-a53)
ridge_check_set(neon-i8mm cortex-a76)
set_tests_properties(neon-dot_on_cortex-a53 neon-i8mm_on_cortex-a76 PROPERTIES PASS_REGULAR_EXPRESSION "lacks")
