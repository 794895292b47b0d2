# ridge_cpu_kernels(NAME SOURCE HEADER LANES flags...)
# Makes the object library ridge_cpu_NAME: kernels/SOURCE.cpp over isa/HEADER.h, in ridge::backends::cpu::NAME.
function(ridge_cpu_kernels name source header lanes)
  add_library(ridge_cpu_${name} OBJECT ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/kernels/${source}.cpp)
  target_include_directories(ridge_cpu_${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(ridge_cpu_${name} PRIVATE
    RIDGE_ISA=${name} RIDGE_LANES=${lanes} RIDGE_ISA_HEADER="backends/cpu/isa/${header}.h")
  target_compile_options(ridge_cpu_${name} PRIVATE -fno-math-errno ${ARGN})
  ridge_shareable(ridge_cpu_${name})
endfunction()

ridge_library(cpu FLAT PUBLIC ridge_backend_common PRIVATE ridge_hardware)
set_target_properties(ridge_cpu PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

# The same, for a set that instruction_sets.cpp lists.
function(ridge_instruction_set name)
  ridge_cpu_kernels(${name} ${ARGN})
  target_sources(ridge_cpu PRIVATE $<TARGET_OBJECTS:ridge_cpu_${name}>)
  set_property(GLOBAL APPEND PROPERTY RIDGE_INSTRUCTION_SETS ${name})
endfunction()

ridge_instruction_set(portable kernels portable 4)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx512 -mfma -mf16c -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
  ridge_instruction_set(avx2 kernels avx2 8 ${avx2})
  ridge_instruction_set(avx_vnni kernels avx_vnni 8 ${avx2} -mavxvnni)
  ridge_instruction_set(avx512 kernels avx512 16 ${avx512})
  ridge_instruction_set(avx512_bf16 avx512_bf16 avx512 16 ${avx512} -mavx512bf16)
  ridge_instruction_set(amx amx avx512 16 ${avx512} -mamx-tile -mamx-int8 -mamx-bf16)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64")
  ridge_instruction_set(neon_dot kernels neon 4 -march=armv8.2-a+dotprod)
  ridge_instruction_set(neon_i8mm kernels neon 4 -march=armv8.2-a+dotprod+i8mm)
endif()
