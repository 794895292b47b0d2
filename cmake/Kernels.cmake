set(default_targets 75 80 90a)
if(RIDGE_NVCC AND CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64")
  execute_process(COMMAND ${RIDGE_NVCC} --list-gpu-code OUTPUT_VARIABLE known_targets)
  if(known_targets MATCHES "sm_121")
    list(APPEND default_targets 121) # the GB10
  endif()
endif()
set(RIDGE_CUDA_TARGETS "${default_targets}" CACHE STRING "The compute capabilities to build kernels for")

# ridge_kernels(LIBRARY NAME FOLDER SOURCE)
# Makes each FOLDER/*.cu into PTX and machine code for each target, and lists them in NAME_images.inc for SOURCE to
# embed with gpu/embedded_kernels.h. Without nvcc the list is empty.
function(ridge_kernels library list_name folder embedder)
  set(image_list "")
  set(images "")
  set(kernel_sources "")
  if(RIDGE_NVCC)
    file(GLOB kernel_sources CONFIGURE_DEPENDS ${folder}/*.cu)
  endif()
  foreach(source ${kernel_sources})
    get_filename_component(name ${source} NAME_WE)
    foreach(target ${RIDGE_CUDA_TARGETS})
      set(stem ${CMAKE_CURRENT_BINARY_DIR}/${name}.sm_${target})
      if(target MATCHES "^1[0-9][0-9]$")
        # Cards after Hopper run the sm_80 kernels. This spares their driver the compiling, and embeds no second PTX.
        set(ptx ${CMAKE_CURRENT_BINARY_DIR}/${name}.sm_80.ptx)
        add_custom_command(
          OUTPUT ${stem}.ptx ${stem}.cubin
          COMMAND ${RIDGE_NVCC} -cubin -gencode=arch=compute_80,code=sm_${target} ${ptx} -o ${stem}.cubin
          COMMAND ${CMAKE_COMMAND} -E touch ${stem}.ptx
          DEPENDS ${ptx}
          COMMENT "Compiling ${name}.cu for sm_${target}")
      else()
        add_custom_command(
          OUTPUT ${stem}.ptx ${stem}.cubin
          COMMAND ${CMAKE_COMMAND} -DNVCC=${RIDGE_NVCC} -DSOURCE=${source} -DTARGET=${target} -DSTEM=${stem}
                  -DSTRICT=${RIDGE_WERROR} -P ${PROJECT_SOURCE_DIR}/cmake/CompileKernel.cmake
          DEPENDS ${source} ${PROJECT_SOURCE_DIR}/cmake/CompileKernel.cmake
          DEPFILE ${stem}.d
          COMMENT "Compiling ${name}.cu for sm_${target}")
      endif()
      string(REPLACE "a" "" capability ${target})
      string(APPEND image_list
             "RIDGE_IMAGE(ridge_${list_name}_${name}_${capability}, \"${name}\", ${capability}, \"${stem}\")\n")
      list(APPEND images ${stem}.ptx ${stem}.cubin)
    endforeach()
  endforeach()
  file(CONFIGURE OUTPUT ${list_name}_images.inc CONTENT "${image_list}")
  target_include_directories(${library} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
  # A unity unit would lose these dependencies.
  set_source_files_properties(${embedder} PROPERTIES OBJECT_DEPENDS "${images}" SKIP_UNITY_BUILD_INCLUSION ON)
  # In its depend mode ccache does not see that a source embeds files, and would answer with the kernels of before.
  if(RIDGE_CCACHE)
    set(launcher ${CMAKE_COMMAND} -E env --unset=CCACHE_DEPEND CCACHE_NODEPEND=true ${CMAKE_CXX_COMPILER_LAUNCHER})
    set_target_properties(${library} PROPERTIES CXX_COMPILER_LAUNCHER "${launcher}")
  endif()
endfunction()
