cmake_minimum_required(VERSION 3.21)
project(streamols LANGUAGES C)

# MSVC lacks the vector extensions. GCC does not align the stack for wide vectors on Windows.
if(WIN32 AND NOT CMAKE_C_COMPILER_ID MATCHES "Clang")
  message(FATAL_ERROR
    "On Windows, streamols must be built with Clang, but the compiler is ${CMAKE_C_COMPILER_ID}. "
    "Add \"C++ Clang tools for Windows\" in the Visual Studio Installer, and then run\n"
    "  pip install . -C cmake.args=-TClangCL\n"
    "See docs/platforms.md.")
endif()
if(NOT CMAKE_SIZEOF_VOID_P EQUAL 8)
  message(FATAL_ERROR "streamols needs a 64-bit Python and compiler.")
endif()

include(CheckSymbolExists)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(Cython MODULE REQUIRED)
include(UseCython)

# Built once, for any processor.
set(COMMON_MODULES arena cpu rows/block rows/rows moments/sums moments/moments solve/fit)
# Every other module is built once for each instruction set, into a subfolder of that name.
set(core "${CMAKE_CURRENT_SOURCE_DIR}/src/streamols/_core")
file(GLOB_RECURSE MODULES CONFIGURE_DEPENDS RELATIVE "${core}" "${core}/*.pyx")
list(TRANSFORM MODULES REPLACE "\\.pyx$" "")

check_symbol_exists(__x86_64__ "" TARGETS_X86)
if(TARGETS_X86)
  set(all_variants baseline x86-64-v3 x86-64-v4)
else()
  set(all_variants baseline)
endif()
set(STREAMOLS_VARIANTS "${all_variants}" CACHE STRING "The kernel variants to build, the best last")
option(STREAMOLS_CHECKED "Build with bounds checks and the address and undefined-behaviour sanitizers" OFF)

set(flags_x86-64-v3 -mavx2 -mfma -mbmi -mbmi2)
set(flags_x86-64-v4 ${flags_x86-64-v3} -mavx512f -mavx512vl -mavx512dq -mavx512bw)

set(directives "language_level=3,cdivision=True,cpow=True,wraparound=False,auto_pickle=False,binding=False")
# A view that was never opened has no length, so the bounds check covers it.
string(APPEND directives ",initializedcheck=False")
if(STREAMOLS_CHECKED)
  add_compile_options(-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
else()
  string(APPEND directives ",boundscheck=False")
endif()
# Double-double arithmetic depends on every operation being rounded as written.
set(rounding -ffp-contract=off -fno-math-errno)
if(CMAKE_C_COMPILER_FRONTEND_VARIANT STREQUAL "MSVC")  # clang-cl, which would ignore them as they stand
  list(TRANSFORM rounding PREPEND "/clang:")
endif()
add_compile_options(${rounding})
add_compile_options(-Wno-psabi)  # no function that takes a vector is exported
string(REPLACE ";" " " variant_names "${STREAMOLS_VARIANTS}")
add_compile_definitions(NPY_NO_DEPRECATED_API=NPY_1_23_API_VERSION)
if(MINGW)
  add_compile_definitions(MS_WIN64=)  # Python's headers define it only beside Microsoft's
endif()

# The memoryview machinery is compiled once and shared, which halves the build.
set(shared_c "${CMAKE_CURRENT_BINARY_DIR}/_runtime.c")
add_custom_command(OUTPUT "${shared_c}" COMMAND Python::Interpreter -m cython -3 --generate-shared "${shared_c}")

function(add_extension target name c_source folder)
  python_add_library(${target} MODULE "${c_source}" WITH_SOABI)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name}
    LIBRARY_OUTPUT_DIRECTORY "core/${folder}" ARCHIVE_OUTPUT_DIRECTORY "core/${folder}")
  target_include_directories(${target} PRIVATE "${core}/arithmetic")
  target_link_libraries(${target} PRIVATE Python::NumPy $<$<NOT:$<PLATFORM_ID:Windows>>:m>)
  install(TARGETS ${target} DESTINATION "streamols/_core/${folder}")
endfunction()

add_extension(_runtime _runtime "${shared_c}" "")
foreach(module IN LISTS MODULES)
  cmake_path(GET module FILENAME name)
  cmake_path(GET module PARENT_PATH folder)
  cython_transpile("${core}/${module}.pyx"
    LANGUAGE C
    INCLUDE_DIRECTORIES src
    CYTHON_ARGS -X ${directives} --shared streamols._core._runtime
    OUTPUT "${CMAKE_CURRENT_BINARY_DIR}/${name}.c"
    OUTPUT_VARIABLE c_source)
  if(module IN_LIST COMMON_MODULES)
    add_extension(${name} ${name} "${c_source}" "${folder}")
  else()
    add_custom_target(${name}_source DEPENDS "${c_source}")  # so that the variants do not race to write it
    foreach(variant IN LISTS STREAMOLS_VARIANTS)
      add_extension(${name}_${variant} ${name} "${c_source}" "${folder}/${variant}")
      add_dependencies(${name}_${variant} ${name}_source)
      target_compile_options(${name}_${variant} PRIVATE ${flags_${variant}})
    endforeach()
  endif()
endforeach()
target_compile_definitions(cpu PRIVATE STREAMOLS_VARIANTS="${variant_names}")
