# The component `python` is the importable package, and so the contents of the wheel.
if(NOT TARGET ridge_shared)
  return()
endif()

# Nine tenths of both the command and the library are the embedded kernels. The package links each of the two again,
# from the same objects, to one copy of them.
add_library(ridge_python_kernels SHARED "$<FILTER:$<TARGET_OBJECTS:ridge_cuda>,INCLUDE,/kernel_images\\.cpp\\.o$>")
set_target_properties(ridge_python_kernels PROPERTIES OUTPUT_NAME ridge_kernels)
# A linker that drops a library which nothing has needed yet would go on to take the kernels from their archive.
set(kernels -Wl,--push-state,--no-as-needed ridge_python_kernels -Wl,--pop-state)

ridge_link_c_api(ridge_python_library ${kernels})

find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
add_executable(ridge_python_command $<TARGET_OBJECTS:ridge>)
get_target_property(command_libraries ridge LINK_LIBRARIES)
target_link_libraries(ridge_python_command PRIVATE ${kernels} ${command_libraries})
target_link_options(ridge_python_command PRIVATE $<TARGET_PROPERTY:ridge,LINK_OPTIONS>)
set_target_properties(ridge_python_command PROPERTIES OUTPUT_NAME ridge)

set(native ridge_python_kernels ridge_python_library ridge_python_command)
set_target_properties(${native} PROPERTIES LINKER_LANGUAGE CXX INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
add_custom_target(ridge_python)
add_dependencies(ridge_python ${native})

install(TARGETS ${native} DESTINATION ridge/_native COMPONENT python EXCLUDE_FROM_ALL)
install(DIRECTORY ridge DESTINATION . COMPONENT python EXCLUDE_FROM_ALL PATTERN __pycache__ EXCLUDE)
