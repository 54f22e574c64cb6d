#include <math.h>

#include "tests/ops/kernel_check.h"

#define AT(position) LIST(PIPIT_INT32, position)

#define CACHES(batch, key_heads, capacity, size) \
  F32(batch, key_heads, capacity, size), F32(batch, key_heads, capacity, size)
// The inputs up to the position.
#define APPENDING(batch, tokens, heads, key_heads, size, capacity, position) \
  F32(batch, tokens, heads, size), CACHES(batch, key_heads, capacity, size), \
      F32(batch, tokens, key_heads, size), F32(batch, tokens, key_heads, size), AT(position)
#define TABLES(capacity, pairs) F32(capacity, pairs), F32(capacity, pairs)
#define ROTATING(tokens, heads, key_heads, size, capacity, position) \
  { APPENDING(1, tokens, heads, key_heads, size, capacity, position), TABLES(capacity, (size) / 2) }

// Three places of ordinary numbers, and then NaN.
enum { STALE_CAPACITY = 80, STALE_SIZE = 64 };
static double stale[STALE_CAPACITY * STALE_SIZE];
#define STALE \
  { PIPIT_FLOAT32, 4, {1, 1, STALE_CAPACITY, STALE_SIZE}, .values = stale }
#define BEFORE_STALE(tokens)                                                    \
  {                                                                             \
    F32(1, tokens, 2, STALE_SIZE), STALE, STALE, F32(1, tokens, 1, STALE_SIZE), \
        F32(1, tokens, 1, STALE_SIZE), AT(3)                                    \
  }

__attribute__((constructor)) static void make_stale(void) {
  for (int i = 0; i < OP_COUNT(stale); i++) stale[i] = i < 3 * STALE_SIZE ? sin(i) : NAN;
}

#define LOGITS(count) TYPED(PIPIT_FLOAT32, -8, 8, 1, 1, count)
// The history holds some numbers that are not tokens.
#define CHOOSING(logits, vocabulary, position, count, seed, ...)                           \
  {                                                                                        \
    logits, LIST(PIPIT_INT32, position, count, 0), TYPED(PIPIT_INT32, -1, vocabulary, 40), \
        LIST(PIPIT_FLOAT64, __VA_ARGS__), LIST(PIPIT_UINT64, seed)                         \
  }
#define ODD_LOGITS LIST(PIPIT_FLOAT32, NAN, -INFINITY, 2, -0.0, 0, 2, -1)

static const kernel_case cases[] = {
    {"pipit.CachedAttention", ROTATING(1, 9, 3, 64, 40, 0)},
    {"pipit.CachedAttention", ROTATING(1, 4, 1, 64, 300, 299)},
    {"pipit.CachedAttention", ROTATING(1, 2, 1, 128, 100, 64)},
    {"pipit.CachedAttention", ROTATING(16, 6, 2, 64, 90, 70)},
    {"pipit.CachedAttention", ROTATING(70, 2, 1, 32, 100, 0)},
    {"pipit.CachedAttention", ROTATING(1, 2, 2, 256, 9, 5)},
    // Tokens past the cache's end, and before its start.
    {"pipit.CachedAttention", ROTATING(16, 3, 1, 64, 20, 9)},
    {"pipit.CachedAttention", ROTATING(1, 3, 1, 64, 20, 20)},
    {"pipit.CachedAttention", ROTATING(5, 2, 1, 8, 6, -2)},
    {"pipit.CachedAttention", ROTATING(3, 2, 1, 8, 6, INT32_MAX)},
    {"pipit.CachedAttention", ROTATING(1, 4, 2, 64, 100, 90), {OP_INT("window", 70)}},
    {"pipit.CachedAttention", ROTATING(20, 2, 1, 64, 100, 75), {OP_INT("window", 7)}},
    {"pipit.CachedAttention", ROTATING(4, 2, 1, 80, 70, 62), {OP_INT("window", 3)}},
    {"pipit.CachedAttention", BEFORE_STALE(1)},
    {"pipit.CachedAttention", BEFORE_STALE(16)},
    {"pipit.CachedAttention", {APPENDING(2, 3, 2, 2, 5, 11, 4)}, {OP_FLOAT("scale", 2)}},
    {"pipit.CachedAttention",
     {APPENDING(1, 3, 4, 2, 20, 11, 4), TABLES(13, 6)},
     {OP_INT("interleaved", 1)}},
    {"pipit.CachedAttention", {APPENDING(1, 1, 4, 2, 64, 11, 4), TABLES(11, 19)}},
    {"pipit.CachedAttention",
     {APPENDING(1, 1, 4, 2, 128, 11, 7), TABLES(11, 64), F32(128), F32(128)},
     {OP_FLOAT("epsilon", 0.01f)}},
    {"pipit.CachedAttention", {APPENDING(1, 5, 2, 1, 22, 11, 2), TABLES(11, 11), F32(22), F32(22)}},
    {"pipit.CachedAttention", {F32(1, 1, 2, 64), CACHES(1, 2, 150, 64)}},
    {"pipit.CachedAttention", {F32(2, 4, 2, 12), CACHES(2, 1, 7, 12)}},
    // A GPU's blocks take several runs of keys each, and a key head has more queries than warps.
    {"pipit.CachedAttention", ROTATING(1, 11, 1, 16, 1100, 1050)},
    {"pipit.CachedAttention", ROTATING(1, 2, 2, 72, 600, 530), {OP_INT("window", 300)}},
    {"pipit.CachedAttention", {APPENDING(2, 1, 4, 2, 8, 9, 4)}, {OP_FLOAT("scale", -1)}},
    {"pipit.CachedAttention", ROTATING(40, 2, 1, 128, 200, 150)},

    {"pipit.NextToken", CHOOSING(LOGITS(5000), 5000, 3, 1, 0, 0, 0, 0, 0)},
    {"pipit.NextToken", CHOOSING(LOGITS(30), 30, 20, 16, 0, 0, 0, 0, 3)},
    {"pipit.NextToken", CHOOSING(LOGITS(30), 30, 39, 1, 0, 0, 0, 0, 0.5)},
    {"pipit.NextToken", CHOOSING(LOGITS(1), 1, 0, 0, 1, 1, 1, 0.5, 0)},
    {"pipit.NextToken", CHOOSING(LOGITS(5000), 5000, 7, 1, 1, 1.5, 0, 0, 0)},
    {"pipit.NextToken", CHOOSING(LOGITS(5000), 5000, 7, 1, 2, 8, 40, 1, 1.1)},
    {"pipit.NextToken", CHOOSING(LOGITS(5000), 5000, 7, 1, 3, 4, 0, 0.1, 0)},
    {"pipit.NextToken", CHOOSING(LOGITS(999), 999, 7, 1, 4, 20, 900, 0.8, 1.3)},
    {"pipit.NextToken", CHOOSING(LOGITS(9001), 9001, 30, 1, 9, 9, 20, 0.3, 1.2)},
    {"pipit.NextToken", CHOOSING(LOGITS(9001), 9001, 7, 1, 10, 0.3, 0, 0.05, 0)},
    {"pipit.NextToken", CHOOSING(ODD_LOGITS, 7, 0, 0, 0, 0, 0, 0, 0)},
    {"pipit.NextToken", CHOOSING(ODD_LOGITS, 7, 1, 1, 5, 100, 1, 0, 0)},
    {"pipit.NextToken", CHOOSING(ODD_LOGITS, 7, 1, 1, 6, 100, 3, 0.99, 0)},
    {"pipit.NextToken", CHOOSING(LIST(PIPIT_FLOAT32, 1, INFINITY, 3), 3, 1, 1, 7, 1, 0, 0.9, 0)},
    {"pipit.NextToken", CHOOSING(LIST(PIPIT_FLOAT32, NAN, NAN), 2, 1, 1, 8, 1, 1, 0.9, 2)},
};

KERNEL_CASES(decoding, cases);
