// tokenizer.json's post-processor, as two templates that put special tokens around the texts.
#ifndef TOOLS_TEXT_TOKENIZER_POST_PROCESSOR_H
#define TOOLS_TEXT_TOKENIZER_POST_PROCESSOR_H

#include "tools/text/tokenizer/fields.h"

#define TEMPLATE_MAX_ITEMS 64

enum { TEMPLATE_FIRST_TEXT = -1, TEMPLATE_SECOND_TEXT = -2 };

typedef struct id_template {
  struct template_item {
    int32_t id;  // a special token's, or one of the texts
    int32_t type_id;
  } items[TEMPLATE_MAX_ITEMS];
  int count;
} id_template;

typedef struct post_processor {
  id_template single, pair;
  bool has_template;  // from the file
} post_processor;

pipit_status post_processor_read(json_t *object, post_processor *p);
size_t template_special_count(const id_template *t);

// The ids of one text.
typedef struct id_range {
  const int32_t *ids;
  size_t count;
} id_range;

void template_fill(const id_template *t, const id_range texts[2], bool with_special_tokens,
                   scratch *ids, scratch *type_ids);

#endif  // TOOLS_TEXT_TOKENIZER_POST_PROCESSOR_H
