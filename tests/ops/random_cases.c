#include "ops/random/random.h"
#include "tests/ops/kernel_check.h"

#define STATE LIST(PIPIT_UINT64, 12345, 6)

static const kernel_case cases[] = {
    {"pipit.RandomState"},
    {"pipit.Random", {STATE, INTS(3, 67)}, {OP_FLOAT("low", -2), OP_INT("stream", 3)}},
    {"pipit.Random", {STATE, INTS(300)}, {OP_INT("dtype", PIPIT_FLOAT16), OP_FLOAT("seed", 1)}},
    {"pipit.Random", {STATE, INTS(5, 401)}, {OP_INT("distribution", RANDOM_NORMAL)}},
    {"pipit.Random",
     {STATE, INTS(1)},
     {OP_INT("distribution", RANDOM_GUMBEL), OP_INT("dtype", PIPIT_FLOAT64)}},
};

KERNEL_CASES(random, cases);
