# libFuzzer comes with clang, so the fuzzers are part of the sanitizers' build alone.
if(NOT RIDGE_SANITIZE OR NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  return()
endif()

# Counters cost the tests that share these libraries little. A call for each comparison would cost more, so only the
# readers of binary formats get that.
foreach(part base format text graph models hardware vgpu hub server)
  target_compile_options(ridge_${part} PRIVATE -fsanitize-coverage=inline-8bit-counters,pc-table)
endforeach()
foreach(part format models)
  target_compile_options(ridge_${part} PRIVATE -fsanitize-coverage=trace-cmp)
endforeach()

set_source_files_properties(${PROJECT_SOURCE_DIR}/src/engine/page_store.cpp TARGET_DIRECTORY ridge_engine
  PROPERTIES COMPILE_OPTIONS -fsanitize-coverage=inline-8bit-counters,pc-table,trace-cmp)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
set(terminal_sources ${PROJECT_SOURCE_DIR}/src/cli/chat/markdown.cpp ${PROJECT_SOURCE_DIR}/src/cli/chat/transcript.cpp)
set_source_files_properties(${terminal_sources} PROPERTIES
  COMPILE_OPTIONS -fsanitize-coverage=inline-8bit-counters,pc-table)
add_executable(ridge_fuzz ${sources} ${terminal_sources})
set_target_properties(ridge_fuzz PROPERTIES
  UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
ridge_skip_optimising_under_sanitizers(ridge_fuzz)
target_link_libraries(ridge_fuzz PRIVATE ridge_test_support ridge_server)
target_link_options(ridge_fuzz PRIVATE -fsanitize=fuzzer)
