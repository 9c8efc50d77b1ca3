cmake_minimum_required(VERSION 3.21)
project(streamols LANGUAGES C)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(Cython MODULE REQUIRED)
include(UseCython)

# Built once, for any processor.
set(COMMON_MODULES arena cpu fit moments rows)
# Every other module is built once for each instruction set.
set(core "${CMAKE_CURRENT_SOURCE_DIR}/src/streamols/_core")
file(GLOB KERNEL_MODULES CONFIGURE_DEPENDS RELATIVE "${core}" "${core}/*.pyx")
list(TRANSFORM KERNEL_MODULES REPLACE "\\.pyx$" "")
list(REMOVE_ITEM KERNEL_MODULES ${COMMON_MODULES})

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  set(all_variants baseline x86-64-v3 x86-64-v4)
else()
  set(all_variants baseline)
endif()
set(STREAMOLS_VARIANTS "${all_variants}" CACHE STRING "The kernel variants to build, the best last")
option(STREAMOLS_CHECKED "Build with bounds checks and the address and undefined-behaviour sanitizers" OFF)

set(flags_x86-64-v3 -mavx2 -mfma -mbmi -mbmi2)
set(flags_x86-64-v4 ${flags_x86-64-v3} -mavx512f -mavx512vl -mavx512dq -mavx512bw)

set(directives "language_level=3,cdivision=True,cpow=True,wraparound=False,auto_pickle=False,binding=False")
if(STREAMOLS_CHECKED)
  add_compile_options(-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
else()
  string(APPEND directives ",boundscheck=False,initializedcheck=False")
endif()
# Double-double arithmetic depends on every operation being rounded as written.
add_compile_options(-ffp-contract=off -fno-math-errno)
string(REPLACE ";" " " variant_names "${STREAMOLS_VARIANTS}")
add_compile_definitions(NPY_NO_DEPRECATED_API=NPY_1_23_API_VERSION)

# The memoryview machinery is compiled once and shared, which halves the build.
set(shared_c "${CMAKE_CURRENT_BINARY_DIR}/_runtime.c")
add_custom_command(OUTPUT "${shared_c}" COMMAND Python::Interpreter -m cython -3 --generate-shared "${shared_c}")

function(add_extension name c_source)
  python_add_library(${name} MODULE "${c_source}" WITH_SOABI)
  target_include_directories(${name} PRIVATE "${core}/lib")
  target_link_libraries(${name} PRIVATE Python::NumPy m)
  install(TARGETS ${name} DESTINATION streamols/_core)
endfunction()

function(add_cython_module source name)
  cython_transpile("${core}/${source}.pyx"
    LANGUAGE C
    MODULE_NAME streamols._core.${name}
    INCLUDE_DIRECTORIES src
    CYTHON_ARGS -X ${directives} --shared streamols._core._runtime
    OUTPUT "${CMAKE_CURRENT_BINARY_DIR}/${name}.c"
    OUTPUT_VARIABLE c_source)
  add_extension(${name} "${c_source}")
endfunction()

add_extension(_runtime "${shared_c}")
foreach(module IN LISTS COMMON_MODULES)
  add_cython_module(${module} ${module})
endforeach()
target_compile_definitions(cpu PRIVATE STREAMOLS_VARIANTS="${variant_names}")

foreach(variant IN LISTS STREAMOLS_VARIANTS)
  string(REPLACE "-" "_" suffix ${variant})
  foreach(module IN LISTS KERNEL_MODULES)
    add_cython_module(${module} ${module}_${suffix})
    target_compile_options(${module}_${suffix} PRIVATE ${flags_${variant}})
  endforeach()
endforeach()
