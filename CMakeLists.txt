cmake_minimum_required(VERSION 3.20)
project(clipfeed LANGUAGES CXX)

option(CLIPFEED_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# decord exports old C++ library symbols to the whole process; ours stay out of its way.
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${CLIPFEED_WERROR})
if(MSVC)
  add_compile_options(/W4 /utf-8)
  # Other packages load their own copies of the C++ runtime, which may be too old for this build.
  set(CMAKE_MSVC_RUNTIME_LIBRARY "MultiThreaded$<$<CONFIG:Debug>:Debug>")
else()
  add_compile_options(-Wall -Wextra -Wshadow)
  # These change no result, and let loops with a root or a choice be vectorised.
  set_source_files_properties(csrc/pixels/colour_map.cpp csrc/pixels/deep.cpp
    PROPERTIES COMPILE_OPTIONS "-fno-math-errno;-fno-trapping-math")
endif()

file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS csrc/*.cpp)
file(GLOB binding_sources CONFIGURE_DEPENDS csrc/bindings/*.cpp)
list(REMOVE_ITEM kernel_sources ${binding_sources})

# The kernels know nothing of Python.
find_package(Threads REQUIRED)
add_library(kernels STATIC ${kernel_sources})
target_include_directories(kernels PUBLIC csrc)
target_link_libraries(kernels PUBLIC Threads::Threads)

set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 CONFIG REQUIRED)
pybind11_add_module(_native NO_EXTRAS ${binding_sources})
target_link_libraries(_native PRIVATE kernels)
install(TARGETS _native LIBRARY DESTINATION clipfeed)
