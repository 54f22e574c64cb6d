// Timings as text. The card comes first, and each product's tilings follow it:
//
//   card NVIDIA H200
//   target multiprocessors=132 shared_memory=232448 largest_cluster=8 ... megahertz=1980
//   # 128x768x768 bias
//   portable fp16 m=128 n=768 batches=1
//   tiling rows=32 columns=32 k_bytes=256 ... splits=2 ns=4100
//
// Blank lines, and those that start with #, are ignored.
#ifndef TOOLS_TUNE_TIMINGS_FILE_H
#define TOOLS_TUNE_TIMINGS_FILE_H

#include <stdio.h>

#include "tools/tune/timings.h"

void timings_write_card(FILE *file, const timed_card *card);
// Leaves out the tilings that have no time.
void timings_write_product(FILE *file, const char *name, const timed_product *product);
// Free `all` also after a failure.
PIPIT_MUST_USE pipit_status timings_read(FILE *file, timings *all);

#endif  // TOOLS_TUNE_TIMINGS_FILE_H
