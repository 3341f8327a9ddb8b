cmake_minimum_required(VERSION 3.16)
project(tracers C)

add_library(flow STATIC flow/eddies.c flow/integrate.c)
target_include_directories(flow PUBLIC flow)
target_link_libraries(flow PUBLIC m)

add_executable(tracers main.c cloud.c)
target_link_libraries(tracers PRIVATE flow)
