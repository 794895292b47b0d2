find_package(nlohmann_json REQUIRED)
ridge_library(vgpu PUBLIC ridge_gpu ridge_hardware ridge_report ridge_base PRIVATE nlohmann_json::nlohmann_json
  ${CMAKE_DL_LIBS})
# Nothing reads errno or the floating-point flags, and keeping them would stop the lane loops from vectorising.
target_compile_options(ridge_vgpu PRIVATE -fno-math-errno -fno-trapping-math)
set_source_files_properties(tools/toolkit.cpp PROPERTIES COMPILE_DEFINITIONS RIDGE_BUILD_NVCC="${RIDGE_NVCC}")

ridge_embed(ridge_vgpu sim.js tools/report/assets/recording.js tools/report/assets/die.js tools/report/assets/source.js)
# A report is written once, which is not worth the compile time of -O2.
file(GLOB report_sources CONFIGURE_DEPENDS tools/report/*.cpp)
set_source_files_properties(${report_sources} PROPERTIES COMPILE_OPTIONS -O1)
