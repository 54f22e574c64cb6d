// The results of pipit compare, as a table, as JSON and as a page.
#ifndef TOOLS_CLI_COMPARE_RESULTS_H
#define TOOLS_CLI_COMPARE_RESULTS_H

#include "tools/cli/print.h"
#include "tools/compare/trial.h"

typedef struct compare_results {
  inspect_card card;
  double copy_bandwidth;  // bytes a second
  const char *precision;
  trial_result *results;  // those of one family and group lie together
  int count;
} compare_results;

// A group's speed-ups, over those of its problems that have one.
typedef struct group_summary {
  int end;  // the next group's first result
  int count, losses;
  double geometric_mean, least;
} group_summary;

// The time of the best vendor kernel, or with none the best baseline, over the row's. 0 if either
// has no time.
double compare_speedup(const trial_result *result, const trial_row *row);
// The least possible time over the row's; 0 where there is no such limit.
double compare_share(const compare_results *all, const trial_result *result, const trial_row *row);
// Such as "612 TFLOP/s" for a problem that arithmetic bounds, else "2810 GB/s".
op_text compare_rate(const compare_results *all, const trial_result *result, const trial_row *row);
group_summary compare_group(const compare_results *all, int first);

// Prints the last result, after a heading if it starts a group.
void compare_results_print_last(const compare_results *all);
// Prints the groups' means, and puts everything in `report`.
void compare_results_report(const compare_results *all, json_t *report);
// A self-contained HTML document. The caller frees it.
char *compare_page(const compare_results *all);

#endif  // TOOLS_CLI_COMPARE_RESULTS_H
