# Fails if OBJECT, which was compiled for the instruction set ISA, defines a function that another object could also
# define. The linker might keep this copy, which would then run on processors without the instructions.
execute_process(COMMAND ${NM} --defined-only ${OBJECT} OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
string(LENGTH ${ISA} length)
if(NOT symbols MATCHES "3cpu${length}${ISA}(8kKernels|6extend)")
  message(FATAL_ERROR "${OBJECT} does not hold the ${ISA} kernels")
endif()
string(REGEX MATCHALL " [TW] [^\n]+" shared "${symbols}")
list(FILTER shared EXCLUDE REGEX "3cpu${length}${ISA}")
if(shared)
  message(FATAL_ERROR "The ${ISA} kernels define functions outside their namespace: ${shared}")
endif()
