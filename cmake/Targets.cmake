# A unity build compiles each part in a few large units, which takes a fraction of the time. A folder that starts with
# tests keeps its sources apart, which makes an edit quick to build and checks that each source includes what it uses.
find_program(RIDGE_PYTHON python3)
if(RIDGE_PYTHON AND NOT RIDGE_TESTS AND NOT CMAKE_CROSSCOMPILING)
  set(unity_suits ON)
endif()
option(RIDGE_UNITY "Compile many sources as one unit" ${unity_suits})
if(RIDGE_SANITIZE OR RIDGE_TSAN)
  set(RIDGE_UNITY ON)
endif()
if(RIDGE_UNITY)
  find_program(RIDGE_PYTHON python3 REQUIRED)
  list(PREPEND CMAKE_CXX_COMPILER_LAUNCHER ${RIDGE_PYTHON} ${PROJECT_SOURCE_DIR}/tools/lint/unity.py)
  # g++ takes the sources of a unit for headers, in which a type of an unnamed namespace would be a mistake.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endif()

function(ridge_unite target)
  if(RIDGE_UNITY)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 32)
  endif()
endfunction()

# Optimising doubles the time of a sanitizer's build, so only code that the tests spend time in is optimised there.
function(ridge_skip_optimising_under_sanitizers target)
  if(RIDGE_SANITIZE)
    cmake_language(EVAL CODE "cmake_language(DEFER CALL target_compile_options ${target} PRIVATE -O0)")
  endif()
endfunction()

# The same objects go into the executable and into the shared library, which exports none of their names.
function(ridge_shareable target)
  if(NOT RIDGE_SANITIZE AND NOT RIDGE_TSAN)
    set_target_properties(${target} PROPERTIES
      POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  endif()
endfunction()

# ridge_library(NAME [FLAT] [PUBLIC deps...] [PRIVATE deps...])
# Makes the library ridge_NAME from the .cpp files below the current folder, or with FLAT directly in it.
function(ridge_library name)
  cmake_parse_arguments(ARG "FLAT" "" "PUBLIC;PRIVATE" ${ARGN})
  if(ARG_FLAT)
    file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  else()
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  endif()
  if(sources)
    add_library(ridge_${name} STATIC ${sources})
    target_include_directories(ridge_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
    target_link_libraries(ridge_${name} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
    ridge_shareable(ridge_${name})
    ridge_unite(ridge_${name})
    if(name MATCHES "^(hardware|hub|perf|report|server)$")
      ridge_skip_optimising_under_sanitizers(ridge_${name})
    endif()
    # These wait for the network or run once, so the build that users wait for optimises them less.
    if(RIDGE_UNITY AND NOT RIDGE_SANITIZE AND NOT RIDGE_TSAN AND name MATCHES "^(hardware|hub|report)$")
      target_compile_options(ridge_${name} PRIVATE -O1)
    endif()
  else()
    add_library(ridge_${name} INTERFACE)
    target_include_directories(ridge_${name} INTERFACE ${PROJECT_SOURCE_DIR}/src)
    target_link_libraries(ridge_${name} INTERFACE ${ARG_PUBLIC})
  endif()
endfunction()

# ridge_test(NAME deps...)
# Makes the GoogleTest program NAME_test from the .cpp files in the current folder, as a unity build.
function(ridge_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_test ${sources})
  set_target_properties(${name}_test PROPERTIES
    UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12 RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_compile_options(${name}_test PRIVATE -O1)
  if(NOT name MATCHES "^(backends|cuda|quant|vgpu)$")
    ridge_skip_optimising_under_sanitizers(${name}_test)
  endif()
  target_link_libraries(${name}_test PRIVATE ridge_test_support GTest::gtest_main ${ARGN})
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1")
endfunction()

# ridge_embed(TARGET NAME files...)
# Lets the sources of TARGET include NAME.inc, a string literal that holds the text files joined.
function(ridge_embed target name)
  list(TRANSFORM ARGN PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/ OUTPUT_VARIABLE sources)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/embedded/${name}.inc)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} "-DSOURCES=${sources}" -DOUTPUT=${output} -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
    DEPENDS ${sources} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
    COMMENT "Embedding ${name}" VERBATIM)
  target_sources(${target} PRIVATE ${output})
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded)
endfunction()
