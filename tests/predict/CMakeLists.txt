ridge_test(predict ridge_perf)
