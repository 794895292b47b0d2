ridge_test(gpu ridge_gpu)
