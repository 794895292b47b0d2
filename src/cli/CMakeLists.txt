find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_library(RIDGE_EDIT_LIBRARY edit REQUIRED)

# Each commands/NAME.cpp defines make_NAME_command(); main.cpp includes the list of them.
file(GLOB command_sources CONFIGURE_DEPENDS commands/*.cpp)
set(command_list "")
foreach(source ${command_sources})
  get_filename_component(name ${source} NAME_WE)
  string(APPEND command_list "RIDGE_COMMAND(${name})\n")
endforeach()
file(CONFIGURE OUTPUT command_list.inc CONTENT "${command_list}")

file(GLOB sources CONFIGURE_DEPENDS *.cpp chat/*.cpp manual/*.cpp)
add_executable(ridge ${sources} ${command_sources})
ridge_unite(ridge)
set_target_properties(ridge PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_include_directories(ridge PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(ridge PRIVATE RIDGE_VERSION="${PROJECT_VERSION}")
# Parsing and printing are not worth the compile time that -O2 costs on CLI11 and JSON.
target_compile_options(ridge PRIVATE -O1)
target_link_libraries(ridge PRIVATE ridge_perf ridge_server CLI11::CLI11 nlohmann_json::nlohmann_json ${RIDGE_EDIT_LIBRARY})
target_link_options(ridge PRIVATE LINKER:-z,relro,-z,now)
