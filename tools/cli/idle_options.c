#include "tools/cli/idle_options.h"

#include <string.h>

#include "engine/inspect.h"
#include "tools/cli/print.h"

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

static void name_idle(const options *given, const char *const *names, const char *reason) {
  for (; *names; names++) {
    if (options_has(given, *names)) notice("%s has no effect %s", *names, reason);
  }
}

static bool plans_for_the_cpu(const pipit_runner_options *runner) {
  if (runner->device != PIPIT_DEVICE_AUTO) return runner->device == PIPIT_DEVICE_CPU;
  inspect_card card;
  return runner->kernels == PIPIT_KERNELS_REFERENCE || inspect_card_at(0, &card) != PIPIT_OK ||
         !card.usable;
}

static void idle_in_info(const options *given) {
  name_idle(given, NAMES("--threads", "--seed", "--serial"), "on info, which runs nothing");
  if (given->plan) {
    if (plans_for_the_cpu(&given->runner)) idle_on_the_cpu(given);
    return;
  }
  name_idle(given,
            NAMES("--device", "--precision", "--kernels", "--input", "--shape", "--memory-limit"),
            "on info without --plan");
  if (given->operands.count > 1) notice("info reads input files only with --plan");
}

static void idle_in_compare(const options *given) {
  name_idle(given, NAMES("--threads", "--seed"), "on compare, which times only GPU kernels");
  if (given->runner.kernels == PIPIT_KERNELS_VENDOR) {
    notice("--kernels vendor has no effect on compare, which times our kernels and the vendor's");
  }
  if (given->plan) {
    name_idle(given, NAMES("--html", "--memory-limit", "--serial"),
              "with --plan, which times nothing");
  }
  if (given->size.rank && given->operands.count > 1) notice("compare reads no files with --size");
}

void idle_in_command(const char *command, const options *given) {
  if (!strcmp(command, "info")) idle_in_info(given);
  if (!strcmp(command, "compare")) idle_in_compare(given);
  if (!strcmp(command, "embed") && !given->query) {
    name_idle(given, NAMES("--top"), "without --query");
  }
  if (!strcmp(command, "run") && (given->lines || given->texts.count)) {
    name_idle(given, NAMES("--output-image", "--output-audio"), "on a text; use --output-dir");
  }
  if (!strcmp(command, "transcribe")) {
    name_idle(given, NAMES("--seed"), "on transcribe, which draws nothing at random");
    if (given->json && !given->output_dir) {
      name_idle(given, NAMES("--format"), "with --json, unless --output-dir is given");
    }
  }
  if (!strcmp(command, "verify") && given->runs) {
    name_idle(given, NAMES("--tolerance", "--verbose"), "with --runs, which compares bits");
  }
}

void idle_on_the_cpu(const options *given) {
  if (given->runner.precision != PIPIT_PRECISION_FP32) {
    notice("--precision has no effect on the CPU, which computes at full accuracy");
  }
  if (given->runner.kernels == PIPIT_KERNELS_VENDOR) {
    notice("--kernels vendor has no effect on the CPU, where pipit uses its own kernels");
  }
  name_idle(given, NAMES("--serial"), "on the CPU, where kernels never overlap");
}

void idle_without_images(const options *given) {
  static const char reason[] = "here, since no image was read";
  name_idle(given,
            NAMES("--preset", "--resize", "--crop", "--filter", "--scale", "--mean", "--std",
                  "--letterbox", "--multiple"),
            reason);
  if (!given->output_image) name_idle(given, NAMES("--bgr"), reason);
}

void idle_without_recordings(const options *given) {
  if (given->output_audio) return;
  name_idle(given, NAMES("--sample-rate"), "here, since no recording was read or written");
}

void idle_without_a_model(const options *given) {
  name_idle(given, NAMES("--input", "--shape", "--context", "--weights"), "without a model");
  idle_without_images(given);
  idle_without_recordings(given);
}
