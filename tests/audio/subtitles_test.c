// Times that only a very long recording would reach.
#include <stdlib.h>

#include "tests/support/support.h"
#include "tools/cli/transcript.h"

static void times_carry_into_minutes_and_hours(void **state) {
  char *text;
  size_t length;
  FILE *stream = open_memstream(&text, &length);
  transcript_write(stream, TRANSCRIPT_SRT, 7, &(pipit_segment){59.9996, 3723.04, {" a", 2}});
  transcript_write(stream, TRANSCRIPT_VTT, 8, &(pipit_segment){3599.99, 360000, {"b ", 2}});
  fclose(stream);
  assert_string_equal(text,
                      "7\n00:01:00,000 --> 01:02:03,040\na\n\n"
                      "00:59:59.990 --> 100:00:00.000\nb\n\n");
  free(text);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(times_carry_into_minutes_and_hours)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
