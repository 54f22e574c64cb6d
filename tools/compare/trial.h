// Checking and timing kernels on a GPU. Only a CUDA build has the functions.
#ifndef TOOLS_COMPARE_TRIAL_H
#define TOOLS_COMPARE_TRIAL_H

#include "tools/compare/kernels.h"
#include "tools/compare/work.h"

typedef enum trial_kind { TRIAL_CUSTOM, TRIAL_VENDOR, TRIAL_BASELINE } trial_kind;
typedef enum trial_state { TRIAL_TIMED, TRIAL_WRONG, TRIAL_NOT_RUN } trial_state;

typedef struct trial_row {
  const char *name;
  trial_kind kind;
  bool chosen;  // it is what pipit uses
  trial_state state;
  char reason[256];   // for having no time
  double us, spread;  // the mean of the middle half, and the interquartile range over it
  double serial_us;   // without dependent launch, for the kernel that pipit picks; else 0
  double error;
  int repeats;  // in one graph
  // Of one use, or 0 if they are not known. The last two are of its kernel with the most registers.
  int launches, registers;
  double occupancy;
} trial_row;

typedef struct trial_result {
  char name[sizeof((problem *)0)->name];
  const char *family, *group;
  op_math math;
  work amount;
  bool cold;
  bool off_card;  // the card's memory does not bound it
  trial_row rows[COMPARE_MOST_KERNELS + 1];
  int row_count;
} trial_result;

// A card, with a stream and the vendor libraries. It is current on this thread while it is open.
typedef struct rig rig;

// With `serial`, no launch overlaps the one before it. Close the rig also after a failure.
PIPIT_MUST_USE pipit_status rig_open(int index, bool serial, rig **opened);
void rig_close(rig *r);
// Bytes read and written in a second by a large copy.
double rig_copy_bandwidth(const rig *r);

// A kernel that is wrong or cannot run gets a row that says so. Leaves `family` alone.
PIPIT_MUST_USE pipit_status trial_run(rig *r, const problem *p, bool with_vendor,
                                      trial_result *result);

// A row of a trial. One kernel may have several, if `select` changes what it does.
typedef struct trial_variant {
  const op_kernel *kernel;
  bool chosen;                          // it is timed however slow the kernel was before
  void (*select)(const void *setting);  // optional: called before each binding and each launch
  const void *setting;
} trial_variant;

// As trial_run(), with these rows, of which there are at most COMPARE_MOST_KERNELS.
PIPIT_MUST_USE pipit_status trial_run_variants(rig *r, const problem *p,
                                               const trial_variant *variants, int count,
                                               trial_result *result);

#define TRIAL_MEMORY_COUNT 6
// The memory family. With no rig, it only names the problem and its rows.
PIPIT_MUST_USE pipit_status trial_memory(rig *r, int index, trial_result *result);

#endif  // TOOLS_COMPARE_TRIAL_H
