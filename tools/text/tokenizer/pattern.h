// Finds a string or a regular expression in a text.
#ifndef TOOLS_TEXT_TOKENIZER_PATTERN_H
#define TOOLS_TEXT_TOKENIZER_PATTERN_H

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "tools/text/tokenizer/fields.h"

typedef struct pattern {
  span literal;  // not empty, unless there is a regex
  pcre2_code *regex;
} pattern;

// Reads {"String": ...} or {"Regex": ...}.
pipit_status pattern_read(json_t *object, pattern *p);
// The expression is in Oniguruma's syntax, as in tokenizer.json.
pipit_status pattern_compile(span expression, pattern *p);
void pattern_free(pattern *p);

// Adds an Oniguruma expression in PCRE2's syntax.
pipit_status pattern_translate(span expression, scratch *out);

// Starts as {0}, and serves one search at a time.
typedef struct pattern_memory {
  pcre2_match_data *match;
  pcre2_match_context *context;
  scratch subject;
} pattern_memory;

void pattern_memory_free(pattern_memory *memory);

typedef struct pattern_search {
  const pattern *wanted;
  pattern_memory *memory;
  span subject;
  bool found;
  size_t start, end;  // of the match, which may be empty
} pattern_search;

// Both leave the search at its next match, if `found`.
pipit_status pattern_find_first(const pattern *p, span text, pattern_memory *memory,
                                pattern_search *search);
pipit_status pattern_find_next(pattern_search *search);

// Adds the text with every match replaced, and fails once `out` is longer than `limit`.
pipit_status pattern_replace(const pattern *p, span replacement, piece *in, pattern_memory *memory,
                             size_t limit, scratch *out);

#endif  // TOOLS_TEXT_TOKENIZER_PATTERN_H
