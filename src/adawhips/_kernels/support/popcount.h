/* The three bitset loops, built once per instruction set and chosen at run time.
 * Lengths and offsets are in 64-bit words, and always multiples of 8. */
#ifndef ADAWHIPS_POPCOUNT_H
#define ADAWHIPS_POPCOUNT_H
#include <stddef.h>
#include <stdint.h>

/* Bits in a & (b ^ flip): all of them in the low half of the result, and those in words
 * [begin, end) in the high half. */
#define COUNT_ARGS const uint64_t *a, const uint64_t *b, uint64_t flip, ptrdiff_t begin, \
                   ptrdiff_t end, ptrdiff_t words
/* The same, with no flip, for four masks b in one pass over a. */
#define FOUR_ARGS const uint64_t *a, const uint64_t *const *b, ptrdiff_t begin, ptrdiff_t end, \
                  ptrdiff_t words, uint64_t *out
/* out = a & (b ^ flip); out may be a. */
#define AND_ARGS uint64_t *out, const uint64_t *a, const uint64_t *b, uint64_t flip, ptrdiff_t words

#define SCALAR_COUNT(popcount)                                              \
    uint64_t inside = 0, outside = 0;                                       \
    ptrdiff_t i = 0;                                                        \
    for (; i < begin; i++) outside += popcount(a[i] & (b[i] ^ flip));       \
    for (; i < end; i++) inside += popcount(a[i] & (b[i] ^ flip));          \
    for (; i < words; i++) outside += popcount(a[i] & (b[i] ^ flip));       \
    return (inside << 32) + inside + outside;

#define VECTOR_COUNT(type, step, add_bits)                                  \
    type inside = {0}, outside = {0};                                       \
    ptrdiff_t i = 0;                                                        \
    for (; i < begin; i += step) outside += add_bits(a + i, b + i, flip);   \
    for (; i < end; i += step) inside += add_bits(a + i, b + i, flip);      \
    for (; i < words; i += step) outside += add_bits(a + i, b + i, flip);   \
    outside += inside + (inside << 32);

#define EACH_OF_FOUR(sums, add_bits) \
    for (int k = 0; k < 4; k++) sums[k] += add_bits(a + i, b[k] + i, 0)
#define COUNT_FOUR(type, step, add_bits, total)                             \
    type inside[4] = {0}, outside[4] = {0};                                 \
    ptrdiff_t i = 0;                                                        \
    for (; i < begin; i += step) EACH_OF_FOUR(outside, add_bits);           \
    for (; i < end; i += step) EACH_OF_FOUR(inside, add_bits);              \
    for (; i < words; i += step) EACH_OF_FOUR(outside, add_bits);           \
    for (int k = 0; k < 4; k++) out[k] = total(outside[k] + inside[k] + (inside[k] << 32));

static inline uint64_t bits_portable(uint64_t x) {
#if defined(__GNUC__) && defined(__aarch64__)
    return (uint64_t)__builtin_popcountll(x); /* every 64-bit Arm has the instruction */
#else
    x -= (x >> 1) & 0x5555555555555555u;
    x = (x & 0x3333333333333333u) + ((x >> 2) & 0x3333333333333333u);
    return (((x + (x >> 4)) & 0x0f0f0f0f0f0f0f0fu) * 0x0101010101010101u) >> 56;
#endif
}
static uint64_t count_portable(COUNT_ARGS) { SCALAR_COUNT(bits_portable) }
static void and_portable(AND_ARGS) {
    for (ptrdiff_t i = 0; i < words; i++) out[i] = a[i] & (b[i] ^ flip);
}

static uint64_t (*count_and)(COUNT_ARGS) = count_portable;
static void (*store_and)(AND_ARGS) = and_portable;
static void four_in_turn(FOUR_ARGS) {
    for (int k = 0; k < 4; k++) out[k] = count_and(a, b[k], 0, begin, end, words);
}
static void (*count_four)(FOUR_ARGS) = four_in_turn;

#if defined(__GNUC__) && defined(__x86_64__)
#define ADAWHIPS_X86
#include <immintrin.h>
#define AVX2 __attribute__((target("avx2")))
#define AVX512 __attribute__((target("avx512f,avx512vpopcntdq")))

__attribute__((target("popcnt"))) static uint64_t count_popcnt(COUNT_ARGS) {
    SCALAR_COUNT(__builtin_popcountll)
}

AVX2 static inline __m256i both_avx2(const uint64_t *a, const uint64_t *b, uint64_t flip) {
    return _mm256_loadu_si256((const __m256i *)a) &
           (_mm256_loadu_si256((const __m256i *)b) ^ _mm256_set1_epi64x((long long)flip));
}
/* AVX2 has no popcount, so each half byte is looked up in a register. */
AVX2 static inline __m256i bits_avx2(const uint64_t *a, const uint64_t *b, uint64_t flip) {
    const __m256i table = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
    const __m256i low = _mm256_set1_epi8(15), x = both_avx2(a, b, flip);
    const __m256i bytes = _mm256_add_epi8(
        _mm256_shuffle_epi8(table, x & low),
        _mm256_shuffle_epi8(table, _mm256_srli_epi16(x, 4) & low));
    return _mm256_sad_epu8(bytes, _mm256_setzero_si256());
}
AVX2 static inline uint64_t total_avx2(__m256i x) { return (uint64_t)(x[0] + x[1] + x[2] + x[3]); }
AVX2 static void four_avx2(FOUR_ARGS) { COUNT_FOUR(__m256i, 4, bits_avx2, total_avx2) }
AVX2 static uint64_t count_avx2(COUNT_ARGS) {
    VECTOR_COUNT(__m256i, 4, bits_avx2)
    return total_avx2(outside);
}
AVX2 static void and_avx2(AND_ARGS) {
    for (ptrdiff_t i = 0; i < words; i += 4)
        _mm256_storeu_si256((__m256i *)(out + i), both_avx2(a + i, b + i, flip));
}

AVX512 static inline __m512i both_avx512(const uint64_t *a, const uint64_t *b, uint64_t flip) {
    return _mm512_loadu_si512(a) & (_mm512_loadu_si512(b) ^ _mm512_set1_epi64((long long)flip));
}
AVX512 static inline __m512i bits_avx512(const uint64_t *a, const uint64_t *b, uint64_t flip) {
    return _mm512_popcnt_epi64(both_avx512(a, b, flip));
}
AVX512 static void four_avx512(FOUR_ARGS) {
    COUNT_FOUR(__m512i, 8, bits_avx512, (uint64_t)_mm512_reduce_add_epi64)
}
AVX512 static uint64_t count_avx512(COUNT_ARGS) {
    VECTOR_COUNT(__m512i, 8, bits_avx512)
    return (uint64_t)_mm512_reduce_add_epi64(outside);
}
AVX512 static void and_avx512(AND_ARGS) {
    for (ptrdiff_t i = 0; i < words; i += 8)
        _mm512_storeu_si512(out + i, both_avx512(a + i, b + i, flip));
}
#endif

#define USE(one, four, store) (count_and = one, count_four = four, store_and = store, 1)
/* Use path 0 (portable), 1 (POPCNT), 2 (AVX2) or 3 (AVX-512). Returns 0 if the CPU lacks it. */
static int use_path(int path) {
    if (path == 0) return USE(count_portable, four_in_turn, and_portable);
#ifdef ADAWHIPS_X86
    if (path == 1 && __builtin_cpu_supports("popcnt"))
        return USE(count_popcnt, four_in_turn, and_portable);
    if (path == 2 && __builtin_cpu_supports("avx2"))
        return USE(count_avx2, four_avx2, and_avx2);
    if (path == 3 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vpopcntdq"))
        return USE(count_avx512, four_avx512, and_avx512);
#endif
    return 0;
}

#ifdef __GNUC__
#define prefetch __builtin_prefetch
#define lowest_bit __builtin_ctzll
#else
#define lowest_bit(word) ((int)bits_portable(~(word) & ((word) - 1)))
#define prefetch(address) ((void)0)
#endif

#ifdef _OPENMP
#include <omp.h>
#define HAS_OPENMP 1
#else
#define HAS_OPENMP 0
#define omp_get_max_threads() 1
#endif
#endif
