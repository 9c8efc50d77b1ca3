"""Which builds of the kernels this machine can run. Compiled for the baseline, so it runs anywhere."""

cdef extern from *:
    """
    #if defined(__x86_64__)
    /* The built-in also checks that the operating system saves the wide registers. */
    #define HAS(feature) __builtin_cpu_supports(feature)
    #else
    #define HAS(feature) 0
    #endif
    #define RUNS_V3 (HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2"))
    #define RUNS_V4 (RUNS_V3 && HAS("avx512f") && HAS("avx512vl") && HAS("avx512dq") && HAS("avx512bw"))
    """
    bint RUNS_V3, RUNS_V4
    const char* STREAMOLS_VARIANTS


def runnable_variants():
    """The variants that were built and that the processor supports, the best last."""
    supported = {"x86-64-v3": RUNS_V3, "x86-64-v4": RUNS_V4}
    return [name for name in STREAMOLS_VARIANTS.decode().split() if supported.get(name, True)]
