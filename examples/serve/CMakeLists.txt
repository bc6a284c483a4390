cmake_minimum_required(VERSION 3.20...3.31)
project(serve LANGUAGES CXX)

find_package(dlcall CONFIG REQUIRED)
find_package(Torch REQUIRED)

add_executable(serve main.cpp)
target_compile_features(serve PRIVATE cxx_std_20) # as torch's headers need from 2.14
target_link_libraries(serve PRIVATE dlcall::dlcall torch)
