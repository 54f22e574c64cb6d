#include "tools/cli/matches.h"

#include <inttypes.h>
#include <stdlib.h>

#include "tools/cli/scores.h"

typedef struct match {
  score rank;  // first, for best_first()
  char *text;
  size_t length;
} match;

static void trim(matches *best) {
  if (best->count) qsort(best->items, best->count, sizeof(match), best_first);
  while (best->count > best->wanted) free(best->items[--best->count].text);
  best->trimmed = best->count == best->wanted;
}

void matches_offer(matches *best, size_t index, pipit_text text, float score) {
  match offered = {{(int64_t)index, score}, NULL, text.length};
  if (best->count == 2 * best->wanted) trim(best);
  if (best->trimmed && best_first(&offered, &best->items[best->wanted - 1]) > 0) return;
  if (best->count == best->room) {
    best->room = 2 * best->room + 16;
    best->items = must_have(reallocarray(best->items, best->room, sizeof(match)));
  }
  offered.text = must_have(calloc(text.length + 1, 1));
  memcpy(offered.text, text.data, text.length);
  best->items[best->count++] = offered;
}

void matches_report(matches *best, json_t *report) {
  trim(best);
  json_t *list = json_array();
  json_object_set_new(report, "matches", list);
  for (size_t i = 0; i < best->count; i++) {
    const match *m = &best->items[i];
    char *shown = text_for_terminal(m->text, m->length);
    say("%7.4f  %6" PRId64 "  %s", m->rank.value, m->rank.index, shown);
    free(shown);
    json_array_append_new(list, json_pack("{sI ss% so}", "index", (json_int_t)m->rank.index, "text",
                                          m->text, m->length, "score", json_double(m->rank.value)));
  }
}

void matches_free(matches *best) {
  while (best->count) free(best->items[--best->count].text);
  free(best->items);
}
