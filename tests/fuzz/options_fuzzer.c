// Each line of the input is an argument.
#include <stdlib.h>
#include <string.h>

#include "tools/cli/options.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char *text = strndup((const char *)data, size), *rest = text, *arguments[32];
  int count = 0;
  // Each in a block of its own, so that ASan sees a read past its end.
  while (rest && count < OP_COUNT(arguments)) arguments[count++] = strdup(strsep(&rest, "\n"));
  options parsed;
  unsigned groups = size % 2 ? ~0u : ~(unsigned)OPTIONS_TEXT_OPERANDS;
  if (options_parse(count, arguments, groups, &parsed) == PIPIT_OK) {
    pipit_tensor shape;
    for (size_t i = 0; i < parsed.operands.count; i++) {
      options_parse_shape(parsed.operands.items[i], &shape);
    }
  }
  options_free(&parsed);
  while (count) free(arguments[--count]);
  free(text);
  return 0;
}
