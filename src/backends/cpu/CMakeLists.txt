# ridge_cpu_kernels(NAME HEADER LANES flags...)
# Makes the object library ridge_cpu_NAME: the kernels over isa/HEADER.h, as ridge::backends::cpu::NAME::kKernels.
function(ridge_cpu_kernels name header lanes)
  add_library(ridge_cpu_${name} OBJECT ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/kernels/kernels.cpp)
  target_include_directories(ridge_cpu_${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(ridge_cpu_${name} PRIVATE
    RIDGE_ISA=${name} RIDGE_LANES=${lanes} RIDGE_ISA_HEADER="backends/cpu/isa/${header}.h")
  target_compile_options(ridge_cpu_${name} PRIVATE -fno-math-errno ${ARGN})
  ridge_shareable(ridge_cpu_${name})
endfunction()

ridge_library(cpu FLAT PUBLIC ridge_backend_common PRIVATE ridge_hardware)
set_target_properties(ridge_cpu PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

ridge_cpu_kernels(portable portable 4)
target_sources(ridge_cpu PRIVATE $<TARGET_OBJECTS:ridge_cpu_portable>)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  ridge_cpu_kernels(avx2 avx2 8 -mavx2 -mfma -mf16c)
  ridge_cpu_kernels(avx512 avx512 16 -mfma -mf16c -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
  target_sources(ridge_cpu PRIVATE $<TARGET_OBJECTS:ridge_cpu_avx2> $<TARGET_OBJECTS:ridge_cpu_avx512>)
endif()
