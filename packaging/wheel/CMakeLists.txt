# Stands in for the project when `make package` makes the wheel, whose files are already built and lie in RIDGE_STAGED.
cmake_minimum_required(VERSION 3.25)
project(RidgeWheel LANGUAGES NONE)
install(DIRECTORY ${RIDGE_STAGED}/python/ DESTINATION . USE_SOURCE_PERMISSIONS COMPONENT python)
install(DIRECTORY ${RIDGE_STAGED}/third-party DESTINATION ${SKBUILD_METADATA_DIR}/licenses COMPONENT python)
