# small_server is `ridge serve` with no other command and no device but the CPU. It is all that the soak needs, so
# ThreadSanitizer's build leaves out the CUDA backend, the virtual GPU and the reports.
set_target_properties(ridge_backends PROPERTIES
  SOURCES ${PROJECT_SOURCE_DIR}/tests/support/cpu_only.cpp LINK_LIBRARIES ridge_cpu INTERFACE_LINK_LIBRARIES ridge_cpu)

set(sources main arguments terminal draft_arguments engine_arguments model_argument sampler_arguments hub_terminal
            quantities launched http_arguments server_log commands/serve)
list(TRANSFORM sources REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/cli/\\0.cpp")
file(CONFIGURE OUTPUT small_server_commands/command_list.inc CONTENT "RIDGE_COMMAND(serve)\n")
find_package(CLI11 REQUIRED)
add_executable(small_server ${sources})
target_include_directories(small_server PRIVATE ${PROJECT_BINARY_DIR}/small_server_commands)
target_compile_definitions(small_server PRIVATE RIDGE_VERSION="${PROJECT_VERSION}")
target_link_libraries(small_server PRIVATE ridge_server CLI11::CLI11)

# Only what runs for every token is worth the time that optimizing takes.
get_property(parts DIRECTORY PROPERTY SUBDIRECTORIES)
foreach(part ${parts})
  get_property(targets DIRECTORY ${part} PROPERTY BUILDSYSTEM_TARGETS)
  foreach(target ${targets})
    set_property(TARGET ${target} APPEND PROPERTY COMPILE_OPTIONS -O0)
  endforeach()
endforeach()
foreach(part engine backend_common cpu)
  target_compile_options(ridge_${part} PRIVATE -O1)
endforeach()
# The arithmetic kernels synchronize nothing, and checking their every load would make the soak crawl.
get_property(sets GLOBAL PROPERTY RIDGE_INSTRUCTION_SETS)
foreach(isa ${sets})
  target_compile_options(ridge_cpu_${isa} PRIVATE -O2 -fno-sanitize=thread)
endforeach()
