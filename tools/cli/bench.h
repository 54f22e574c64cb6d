// What the benchmarks of a model and of a generator share.
#ifndef TOOLS_CLI_BENCH_H
#define TOOLS_CLI_BENCH_H

#include "tools/cli/job.h"

// Without --runs, each measurement takes about this long.
#define BENCH_BUDGET_MS 1000

typedef struct timing {
  double median_ms, p99_ms, min_ms;
  int runs;
} timing;

// Sorts the times.
timing timing_of(double *times, int runs);

// Whether the job's model generates text, and the options do not ask for one run of given inputs.
bool bench_wants_generator(const job *task);
// `path` is a folder or a file.
PIPIT_MUST_USE pipit_status bench_generator(const options *given, const char *path, json_t *report);

#endif  // TOOLS_CLI_BENCH_H
