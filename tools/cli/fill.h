// Inputs that come from no file: a number, a list of numbers, or seeded values.
#ifndef TOOLS_CLI_FILL_H
#define TOOLS_CLI_FILL_H

#include "tools/cli/job.h"

typedef enum source_kind { SOURCE_FILE, SOURCE_LIST, SOURCE_NUMBER, SOURCE_NONE } source_kind;
source_kind source_kind_of(const char *source);

// Each makes the input's tensor. `sizes` is from sizes_solve().
PIPIT_MUST_USE pipit_status fill_with_list(job_input *input, const json_t *sizes);
PIPIT_MUST_USE pipit_status fill_with_number(job_input *input, const json_t *sizes);
PIPIT_MUST_USE pipit_status fill_seeded(job_input *input, const json_t *sizes, uint64_t seed);

#endif  // TOOLS_CLI_FILL_H
