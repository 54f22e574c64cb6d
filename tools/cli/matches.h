// The best few of any number of scored texts.
#ifndef TOOLS_CLI_MATCHES_H
#define TOOLS_CLI_MATCHES_H

#include <pipit_tasks.h>

#include "tools/cli/print.h"

// Starts as {wanted}. It holds at most twice that many.
typedef struct matches {
  size_t wanted;
  struct match *items;
  size_t count, room;
  bool trimmed;  // the first `wanted` items are sorted, so the last of them is the one to beat
} matches;

void matches_offer(matches *best, size_t index, pipit_text text, float score);
// Best first. Equal scores keep their order, and NaN comes last.
void matches_report(matches *best, json_t *report);
void matches_free(matches *best);

#endif  // TOOLS_CLI_MATCHES_H
