ridge_test(split ridge_engine)
target_sources(split_test PRIVATE ../engine/recorded_models.cpp ../models/converted.cpp)
