# ridge_twin(NAME SOURCE HEADER LANES flags...)
# Makes ridge_cpu_NAME_twin: an instruction set's kernels over a software version of its intrinsics.
function(ridge_twin name)
  ridge_cpu_kernels(${name}_twin ${ARGN} -DRIDGE_ROLLED_LOOPS -O1 -Wno-psabi)
  target_include_directories(ridge_cpu_${name}_twin PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  set(twins ${twins} ridge_cpu_${name}_twin PARENT_SCOPE)
endfunction()

set(avx512_intrinsics -I${CMAKE_CURRENT_SOURCE_DIR}/twins/avx512)
ridge_twin(avx512 kernels avx512 16 ${avx512_intrinsics})
ridge_twin(avx512_bf16 avx512_bf16 avx512 16 ${avx512_intrinsics})
ridge_twin(amx amx avx512 16 ${avx512_intrinsics})
if(TARGET ridge_cpu_avx_vnni)
  ridge_twin(avx_vnni kernels avx_vnni 8 -mavx2 -mfma -mf16c -include ${CMAKE_CURRENT_SOURCE_DIR}/twins/avx_vnni.h)
endif()

ridge_test(backends ridge_check ridge_cpu ridge_reference ${twins})

get_property(sets GLOBAL PROPERTY RIDGE_INSTRUCTION_SETS)
list(REMOVE_ITEM sets portable)
foreach(isa ${sets})
  add_test(NAME ${isa}_symbols COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DISA=${isa}
           -DOBJECT=$<TARGET_OBJECTS:ridge_cpu_${isa}> -P ${CMAKE_CURRENT_SOURCE_DIR}/own_symbols.cmake)
endforeach()
