"""The few things that Cython cannot spell. GCC and Clang have them all."""

from libc.stdint cimport int64_t, uint64_t


cdef extern from * nogil:
    """
    #include <sched.h>
    #define sw_acquire(p) while (__atomic_exchange_n(p, 1, __ATOMIC_ACQUIRE)) sched_yield()
    #define sw_release(p) __atomic_store_n(p, 0, __ATOMIC_RELEASE)
    #define sw_atomic_add(p, n) __atomic_add_fetch(p, n, __ATOMIC_RELAXED)
    #define sw_bit_length(x) (64 - __builtin_clzll(x))
    #define sw_rarely(x) __builtin_expect(!!(x), 0)
    /* GCC drops a function that only prefetches, unless it is told of a side effect. */
    #define sw_prefetch(p) do { __builtin_prefetch(p); __asm__ volatile(""); } while (0)
    #if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
    #if __GNUC__ >= 12
    #define SW_UNITS "arch=x86-64-v4", "avx2", "default"
    #else
    #define SW_UNITS "avx2", "default"
    #endif
    #define SW_VECTORIZED __attribute__((flatten, target_clones(SW_UNITS))) void
    #else
    #define SW_VECTORIZED __attribute__((flatten)) void
    #endif
    #ifdef __SANITIZE_ADDRESS__
    #define SW_SANITIZED 1
    #else
    #define SW_SANITIZED 0
    #endif
    """
    ctypedef long long int128 "__int128"
    ctypedef unsigned long long uint128 "unsigned __int128"
    # Such a function is also compiled for AVX2 and AVX-512, and the processor decides which runs.
    ctypedef void vectorized "SW_VECTORIZED"
    const bint SANITIZED "SW_SANITIZED"

    void spin_acquire "sw_acquire"(int* flag)
    void spin_release "sw_release"(int* flag)
    int64_t atomic_add "sw_atomic_add"(int64_t* counter, int64_t amount)  # gives the new value
    int bit_length "sw_bit_length"(uint64_t nonzero)
    int trailing_zeros "__builtin_ctzll"(uint64_t nonzero)
    bint rarely "sw_rarely"(bint condition)
    void prefetch "sw_prefetch"(const void* address)
