/* The one function of bcryptprimitives.dll that Rust's library calls, for Wine 8, which lacks that file.
   Without it polars and fastexcel do not load. */
#include <windows.h>
#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE data, SIZE_T size) { return RtlGenRandom(data, (ULONG)size); }
