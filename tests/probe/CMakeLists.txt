ridge_test(probe ridge_perf ridge_report)

add_library(fake_nvml MODULE fake_nvml/fake_nvml.cpp)
# Like the real library, it is called by the C ABI alone, and carries no C++ types for a sanitizer to compare.
target_compile_options(fake_nvml PRIVATE $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
add_dependencies(probe_test fake_nvml)
target_compile_definitions(probe_test PRIVATE RIDGE_FAKE_NVML="$<TARGET_FILE:fake_nvml>"
                                              RIDGE_HAS_KERNELS=$<BOOL:${RIDGE_NVCC}>)
