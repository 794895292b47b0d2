# The component `command`: the executable, its manual and its completions.
include(GNUInstallDirs)
set(documents ${CMAKE_INSTALL_DATADIR}/doc/ridge)

install(TARGETS ridge COMPONENT command)
install(FILES LICENSE README.md SECURITY.md CONTRIBUTING.md DESTINATION ${documents} COMPONENT command OPTIONAL)
install(DIRECTORY docs examples deploy DESTINATION ${documents} COMPONENT command OPTIONAL PATTERN __pycache__ EXCLUDE)

# The executable writes these itself, which one for another processor cannot.
if(NOT CMAKE_CROSSCOMPILING)
  set(manual ${PROJECT_BINARY_DIR}/manual)
  install(CODE "set(ridge \"$<TARGET_FILE:ridge>\")\nset(manual \"${manual}\")" COMPONENT command)
  install(SCRIPT cmake/WriteManual.cmake COMPONENT command)
  install(DIRECTORY ${manual}/ TYPE DATA COMPONENT command)
endif()
