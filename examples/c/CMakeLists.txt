cmake_minimum_required(VERSION 3.16)
project(RidgeChat LANGUAGES C)

find_package(Ridge 0.1 REQUIRED)
add_executable(chat chat.c)
target_link_libraries(chat PRIVATE Ridge::ridge)
