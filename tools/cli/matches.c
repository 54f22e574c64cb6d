#include "tools/cli/matches.h"

#include <math.h>
#include <stdlib.h>

typedef struct match {
  size_t index;
  float score;
  char *text;
  size_t length;
} match;

static int best_first(const void *first, const void *second) {
  const match *a = first, *b = second;
  if (!isnan(a->score) != !isnan(b->score)) return isnan(a->score) ? 1 : -1;
  if (a->score > b->score) return -1;
  return a->score < b->score || a->index > b->index ? 1 : -1;
}

static void trim(matches *best) {
  if (best->count) qsort(best->items, best->count, sizeof(match), best_first);
  while (best->count > best->wanted) free(best->items[--best->count].text);
  best->trimmed = best->count == best->wanted;
}

void matches_offer(matches *best, size_t index, pipit_text text, float score) {
  match offered = {index, score, NULL, text.length};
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
    say("%7.4f  %6zu  %s", m->score, m->index, shown);
    free(shown);
    json_array_append_new(list, json_pack("{sI ss% so}", "index", (json_int_t)m->index, "text",
                                          m->text, m->length, "score", json_double(m->score)));
  }
}

void matches_free(matches *best) {
  while (best->count) free(best->items[--best->count].text);
  free(best->items);
}
