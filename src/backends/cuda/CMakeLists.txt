ridge_library(cuda FLAT PUBLIC ridge_backend_common ridge_gpu PRIVATE ridge_cpu)
ridge_kernels(ridge_cuda kernel kernels kernel_images.cpp)
