"""Which builds of the kernels this machine can run. Compiled for the baseline, so it runs anywhere."""

from libc.stdint cimport uint32_t


# __builtin_cpu_supports needs a library of the compiler's, which is not linked beside Microsoft's runtime.
cdef extern from *:
    """
    #if defined(__x86_64__)
    #define REGISTERS(r) "=a"(r[0]), "=b"(r[1]), "=c"(r[2]), "=d"(r[3])
    #define CPUID(leaf, r) __asm__("cpuid" : REGISTERS(r) : "a"(leaf), "c"(0))
    #define XGETBV(r) __asm__ volatile("xgetbv" : "=a"(r[0]), "=d"(r[3]) : "c"(0))
    #else
    #define CPUID(leaf, r) (r[0] = 0)
    #define XGETBV(r) (r[0] = 0)
    #endif
    """
    void CPUID(uint32_t leaf, uint32_t* registers)
    void XGETBV(uint32_t* registers)
    const char* STREAMOLS_VARIANTS


cdef enum:
    EAX, EBX, ECX

# The numbers of bits, from Intel's manual: in ECX of leaf 1, in EBX of leaf 7, and in XCR0.
FMA, OSXSAVE, AVX = 12, 27, 28
BMI1, AVX2, BMI2, AVX512F, AVX512DQ, AVX512BW, AVX512VL = 3, 5, 8, 16, 17, 30, 31
SAVES_YMM, SAVES_ZMM = (1, 2), (5, 6, 7)


cdef object cpuid(uint32_t leaf, int which):
    cdef uint32_t[4] registers = [0, 0, 0, 0]
    CPUID(leaf, registers)
    return registers[which]


cdef object saved_registers():
    """Those that the operating system keeps when it switches threads."""
    cdef uint32_t[4] registers
    XGETBV(registers)
    return registers[EAX]


def has(word, *bits):
    return all(word >> bit & 1 for bit in bits)


def supported_variants():
    if cpuid(0, EAX) < 7 or not has(cpuid(1, ECX), FMA, OSXSAVE, AVX):
        return ["baseline"]
    features, saved = cpuid(7, EBX), saved_registers()
    if not (has(features, BMI1, AVX2, BMI2) and has(saved, *SAVES_YMM)):
        return ["baseline"]
    if not (has(features, AVX512F, AVX512DQ, AVX512BW, AVX512VL) and has(saved, *SAVES_ZMM)):
        return ["baseline", "x86-64-v3"]
    return ["baseline", "x86-64-v3", "x86-64-v4"]


def runnable_variants():
    """The variants that were built and that the processor supports, the best last."""
    supported = supported_variants()
    return [name for name in STREAMOLS_VARIANTS.decode().split() if name in supported]
