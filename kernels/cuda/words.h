/*
 * 32-bit words, for code that compiles both as CUDA and as C11. The C11 side exists so that
 * machines without a GPU test the kernels' logic; only this file differs between the two.
 */
#ifndef SUMFS_KERNELS_CUDA_WORDS_H
#define SUMFS_KERNELS_CUDA_WORDS_H

#include <endian.h>
#include <stdint.h>

#ifdef __CUDACC__
#define KERNEL_INLINE static __host__ __device__ __forceinline__
#else
#define KERNEL_INLINE static inline
#endif

/* An array stays in registers only if every index into it is a constant. */
#ifdef __CUDA_ARCH__
#define UNROLLED _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
#else
#define UNROLLED
#define ROLLED
#endif

#define WARP_THREADS 32

/* The widest load: 16 bytes, as little-endian words. */
#define QUAD_BYTES 16
struct quad {
    uint32_t word[4];
};

#ifdef __CUDA_ARCH__

KERNEL_INLINE uint32_t word_rotate(uint32_t word, int left_bits)
{
    return __funnelshift_l(word, word, left_bits);
}

KERNEL_INLINE uint32_t word_swap(uint32_t word)
{
    return __byte_perm(word, 0, 0x0123);
}

KERNEL_INLINE uint32_t word_byte(uint32_t word, int index)
{
    return __byte_perm(word, 0, 0x4440 + index);
}

/*
 * Each of the selector's low four nibbles, which must be under 8, picks a byte of the two words.
 * __byte_perm would spend an instruction on making sure of that.
 */
KERNEL_INLINE uint32_t word_permute(uint32_t low, uint32_t high, uint32_t selector)
{
    uint32_t word;

    asm("prmt.b32 %0, %1, %2, %3;" : "=r"(word) : "r"(low), "r"(high), "r"(selector));
    return word;
}

KERNEL_INLINE uint32_t word_load(const uint8_t *from)
{
    return *(const uint32_t *)from;
}

KERNEL_INLINE void word_store(uint8_t *to, uint32_t word)
{
    *(uint32_t *)to = word;
}

KERNEL_INLINE void word_xor_atomic(uint8_t *to, uint32_t word)
{
    atomicXor((uint32_t *)to, word);
}

KERNEL_INLINE struct quad quad_load(const uint8_t *from)
{
    uint4 wide = *(const uint4 *)from;

    return {{wide.x, wide.y, wide.z, wide.w}};
}

/* From device memory that the kernel does not write. Asks DRAM for the whole line at once. */
KERNEL_INLINE struct quad quad_stream(const uint8_t *from)
{
    struct quad quad;

    asm volatile("ld.global.nc.L2::128B.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(quad.word[0]), "=r"(quad.word[1]), "=r"(quad.word[2]), "=r"(quad.word[3])
                 : "l"(__cvta_generic_to_global(from)));
    return quad;
}

KERNEL_INLINE void quad_store(uint8_t *to, struct quad quad)
{
    *(uint4 *)to = make_uint4(quad.word[0], quad.word[1], quad.word[2], quad.word[3]);
}

#else

KERNEL_INLINE uint32_t word_rotate(uint32_t word, int left_bits)
{
    return word << left_bits | word >> (-left_bits & 31);
}

KERNEL_INLINE uint32_t word_swap(uint32_t word)
{
    return __builtin_bswap32(word);
}

KERNEL_INLINE uint32_t word_byte(uint32_t word, int index)
{
    return word >> 8 * index & 0xff;
}

KERNEL_INLINE uint32_t word_permute(uint32_t low, uint32_t high, uint32_t selector)
{
    uint64_t bytes = (uint64_t)high << 32 | low;
    uint32_t word = 0;

    for (int i = 0; i < 4; i++)
        word |= (uint32_t)(bytes >> 8 * (selector >> 4 * i & 0xf) & 0xff) << 8 * i;
    return word;
}

KERNEL_INLINE uint32_t word_load(const uint8_t *from)
{
    return from[0] | from[1] << 8 | from[2] << 16 | (uint32_t)from[3] << 24;
}

KERNEL_INLINE void word_store(uint8_t *to, uint32_t word)
{
    for (int i = 0; i < 4; i++)
        to[i] = (uint8_t)word_byte(word, i);
}

KERNEL_INLINE void word_xor_atomic(uint8_t *to, uint32_t word)
{
    __atomic_fetch_xor((uint32_t *)to, htole32(word), __ATOMIC_RELAXED);
}

KERNEL_INLINE struct quad quad_load(const uint8_t *from)
{
    struct quad quad;

    for (int i = 0; i < 4; i++)
        quad.word[i] = word_load(from + 4 * i);
    return quad;
}

KERNEL_INLINE struct quad quad_stream(const uint8_t *from)
{
    return quad_load(from);
}

KERNEL_INLINE void quad_store(uint8_t *to, struct quad quad)
{
    for (int i = 0; i < QUAD_BYTES; i++)
        to[i] = (uint8_t)(quad.word[i / 4] >> 8 * (i % 4));
}

#endif

#ifdef __CUDACC__
/* Not const, so that the compiler cannot fold a multiplication by it. */
static __constant__ uint32_t opaque_one = 1;
#endif

/*
 * a + b, as a * 1 + b. Logic, rotations and plain additions all share one half-rate unit, which
 * bounds the speed of SHA; the multiplier beside it would otherwise idle.
 */
KERNEL_INLINE uint32_t word_add_mad(uint32_t a, uint32_t b)
{
#ifdef __CUDA_ARCH__
    uint32_t sum;

    asm("mad.lo.u32 %0, %1, %2, %3;" : "=r"(sum) : "r"(a), "r"(opaque_one), "r"(b));
    return sum;
#else
    return a + b;
#endif
}

KERNEL_INLINE struct quad quad_xor(struct quad a, struct quad b)
{
    UNROLLED
    for (int i = 0; i < 4; i++)
        a.word[i] ^= b.word[i];
    return a;
}

/* Zeroes all but the first bytes, whose number may be negative or over 16. */
KERNEL_INLINE struct quad quad_keep(struct quad quad, int bytes)
{
    UNROLLED
    for (int i = 0; i < 4; i++) {
        int kept = bytes - 4 * i;

        if (kept < 4)
            quad.word[i] &= kept > 0 ? (1U << 8 * kept) - 1 : 0;
    }
    return quad;
}

#endif
