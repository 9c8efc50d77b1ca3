# A toolchain that cross-compiles for Windows with Zig's Clang. ZIG names that program.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_C_COMPILER "$ENV{ZIG}" cc -target x86_64-windows-gnu)
