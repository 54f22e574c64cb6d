// pipit devices: what this machine offers. Having no GPU is a finding, not a failure.
#include <limits.h>
#include <stdlib.h>

#include "engine/inspect.h"
#include "tools/cli/commands.h"

// Prints a part's version, which it frees, or with NULL the cause of its absence.
static json_t *describe_part(const char *name, char *version) {
  say("%-8s %s%s", name, version ? "" : "none: ", version ? version : pipit_last_error());
  json_t *part = json_pack("{so so}", "version", json_text(version), "cause",
                           json_text(version ? NULL : pipit_last_error()));
  free(version);
  return part;
}

static json_t *describe_library(const char *name) {
  int version;
  if (inspect_vendor_library(name, &version) != PIPIT_OK) return describe_part(name, NULL);
  return describe_part(
      name, format_text("%d.%d.%d", version / 10000, version / 100 % 100, version % 100));
}

static json_t *describe_card(int index, inspect_card *card) {
  const char *cause =
      device_choose_code(inspect_compiled_for, card) == PIPIT_OK ? NULL : pipit_last_error();
  say("cuda:%-3d %s, sm_%d%d, %d multiprocessors, %s; %s %s", index, card->name, card->major,
      card->minor, card->multiprocessors, bytes_text(card->memory_bytes).text,
      cause                   ? "not usable:"
      : card->needs_compiling ? "needs compiling at first use, from the PTX for"
                              : "runs the machine code for",
      cause ? cause : card->code);
  return json_pack("{si so si si sI sb sb so so}", "index", index, "name", json_text(card->name),
                   "sm", 10 * card->major + card->minor, "multiprocessors", card->multiprocessors,
                   "memory_bytes", (json_int_t)card->memory_bytes, "usable", card->usable,
                   "needs_compiling", card->needs_compiling, "code", json_text(card->code), "cause",
                   json_text(cause));
}

static void describe_build(json_t *report) {
  json_t *codes = json_array();
  char *line = format_text("%s", inspect_built_with_cuda() ? "CPU and CUDA, for" : "CPU only");
  for (const char *const *code = inspect_compiled_for; *code; code++) {
    json_array_append_new(codes, json_text(*code));
    char *longer = format_text("%s %s", line, *code);
    free(line);
    line = longer;
  }
  say("build    %s", line);
  free(line);
  json_object_set_new(report, "built_with_cuda", json_boolean(inspect_built_with_cuda()));
  json_object_set_new(report, "compiled_for", codes);
}

static pipit_status describe_limits(json_t *report) {
  const char *name = getenv("PIPIT_CUDA_LIMITS");
  bool imposed = name && *name;
  json_object_set_new(report, "limits", json_text(imposed ? name : NULL));
  op_target most = {
      .multiprocessors = INT_MAX, .shared_memory = SIZE_MAX, .largest_cluster = INT_MAX};
  OP_TRY(device_impose_limits(&most));
  if (!imposed) return PIPIT_OK;
  say("limits   PIPIT_CUDA_LIMITS=%s: at most %d multiprocessors, %zu KiB of shared memory and "
      "clusters of %d",
      name, most.multiprocessors, most.shared_memory >> 10, most.largest_cluster);
  return PIPIT_OK;
}

pipit_status command_devices(const options *given, json_t *report) {
  (void)given;
  describe_build(report);
  say("cpu      always available");
  int version = 0, count = 0;
  bool found = inspect_driver(&version, &count) == PIPIT_OK;
  char *driver = found ? format_text("CUDA %d.%d", version / 1000, version % 1000 / 10) : NULL;
  json_object_set_new(report, "driver", describe_part("driver", driver));
  json_t *cards = json_array();
  json_object_set_new(report, "cards", cards);
  for (int index = 0; found && index < count; index++) {
    inspect_card card;
    OP_TRY(inspect_card_at(index, &card));
    json_array_append_new(cards, describe_card(index, &card));
  }
  json_object_set_new(report, "cublas", describe_library("cuBLAS"));
  json_object_set_new(report, "cudnn", describe_library("cuDNN"));
  return describe_limits(report);
}
