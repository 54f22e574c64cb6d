// Times a runner's first run at each of several new sequence lengths, planning included.
// Usage: new_shapes MODEL, for a model whose inputs are all int64 [batch, length].
#include <stdio.h>
#include <stdlib.h>

#include "engine/pipit.h"
#include "engine/timing.h"
#include "ops/core/status.h"

#define LONGEST 256

static pipit_status time_lengths(const pipit_model *model, pipit_runner *runner) {
  static const int lengths[] = {128, 16, 37, 64, 100, 197, LONGEST, 9};
  int64_t ones[LONGEST];
  for (int i = 0; i < LONGEST; i++) ones[i] = 1;
  for (int i = 0; i < OP_COUNT(lengths); i++) {
    pipit_tensor tokens = {ones, PIPIT_INT64, .rank = 2, {1, lengths[i]}};
    for (int k = 0; k < pipit_model_input_count(model); k++) {
      OP_TRY(pipit_runner_set_input(runner, pipit_model_input(model, k)->name, &tokens));
    }
    printf("%6d", lengths[i]);
    for (int run = 0; run < 3; run++) {
      double start = clock_ms();
      OP_TRY(pipit_runner_run(runner));
      OP_TRY(pipit_runner_wait(runner));
      printf(" %9.3f", clock_ms() - start);
    }
    puts(i == 0 ? "  (loads the weights)" : "");
  }
  return PIPIT_OK;
}

int main(int count, char **arguments) {
  if (count != 2) {
    fputs("usage: new_shapes MODEL\n", stderr);
    return 2;
  }
  pipit_model *model = NULL;
  pipit_runner *runner = NULL;
  pipit_runner_options options = {sizeof options, .precision = PIPIT_PRECISION_FP16};
  pipit_status status = pipit_model_load(arguments[1], &model);
  if (status == PIPIT_OK) status = pipit_runner_create(model, &options, &runner);
  if (status == PIPIT_OK) {
    printf("%s, ms\nlength     first    second     third\n", pipit_runner_device_name(runner));
    status = time_lengths(model, runner);
  }
  if (status != PIPIT_OK) fprintf(stderr, "new_shapes: %s\n", pipit_last_error());
  pipit_runner_destroy(runner);
  pipit_model_destroy(model);
  return status != PIPIT_OK;
}
