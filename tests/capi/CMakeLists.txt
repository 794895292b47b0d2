ridge_test(capi ridge_capi)
