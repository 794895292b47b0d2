ridge_test(models ridge_engine)
target_sources(models_test PRIVATE ../engine/recorded_models.cpp)
