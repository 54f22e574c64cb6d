// Clocks, and the median of what they timed.
#ifndef ENGINE_TIMING_H
#define ENGINE_TIMING_H

#include <stdlib.h>
#include <time.h>

static inline double clock_ms_on(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static inline double clock_ms(void) { return clock_ms_on(CLOCK_MONOTONIC); }

static inline int times_ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// Sorts the times too.
static inline double times_median(double *times, int count) {
  qsort(times, (size_t)count, sizeof *times, times_ascending);
  return (times[(count - 1) / 2] + times[count / 2]) / 2;
}

#endif  // ENGINE_TIMING_H
