// The linker sends the kernels' choice of a tiling through choice.c, so the library needs no switch
// for it.
#ifndef TOOLS_TUNE_CHOICE_H
#define TOOLS_TUNE_CHOICE_H

#include "tools/tune/timings.h"

// The library chooses as usual, and its next choice fills `product` with the work and every
// candidate. `*status` says whether that failed. With NULL, nothing is recorded.
void choice_record(timed_product *product, pipit_status *status);
// Every choice is now this timed_tiling, which was recorded for the same problem and kernel.
void choice_force(const void *tiling);

#endif  // TOOLS_TUNE_CHOICE_H
