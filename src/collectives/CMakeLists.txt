ridge_library(collectives PUBLIC ridge_backend_common PRIVATE ridge_gpu ${CMAKE_DL_LIBS})
