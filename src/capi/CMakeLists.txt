find_package(nlohmann_json REQUIRED)
ridge_library(capi PRIVATE ridge_server nlohmann_json::nlohmann_json)
target_include_directories(ridge_capi PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(ridge_capi PRIVATE RIDGE_VERSION="${PROJECT_VERSION}")
# A call spends its time in the engine.
target_compile_options(ridge_capi PRIVATE -O1)

# The sanitizers' objects are not position-independent. Their tests take the static library.
get_target_property(shareable ridge_capi POSITION_INDEPENDENT_CODE)
if(NOT shareable)
  return()
endif()

# ridge_link_c_api(TARGET [first libraries...])
# Makes a libridge.so that exports the functions of ridge.h and nothing else.
function(ridge_link_c_api target)
  set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
  add_library(${target} SHARED $<TARGET_OBJECTS:ridge_capi>)
  target_link_libraries(${target} PRIVATE ${ARGN} ridge_server)
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined,-z,relro,-z,now)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ridge LINKER_LANGUAGE CXX LINK_DEPENDS ${exports})
endfunction()

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

ridge_link_c_api(ridge_shared)
target_include_directories(ridge_shared INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
# SOVERSION rises only when a program that was built for the last one would break.
set_target_properties(ridge_shared PROPERTIES
  SOVERSION 1 EXPORT_NAME ridge LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

install(TARGETS ridge_shared EXPORT Ridge LIBRARY COMPONENT library INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ridge TYPE INCLUDE COMPONENT library)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Ridge)
install(EXPORT Ridge NAMESPACE Ridge:: FILE RidgeConfig.cmake DESTINATION ${package_folder} COMPONENT library)
write_basic_package_version_file(RidgeConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/RidgeConfigVersion.cmake DESTINATION ${package_folder} COMPONENT library)

# Its paths start from its own folder, so an installed tree can be moved.
file(RELATIVE_PATH include_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(ridge.pc.in ridge.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/ridge.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT library)
