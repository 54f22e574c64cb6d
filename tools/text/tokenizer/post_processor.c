#include "tools/text/tokenizer/post_processor.h"

#include "tools/text/tokenizer/spelling.h"

#define A TEMPLATE_FIRST_TEXT
#define B TEMPLATE_SECOND_TEXT

size_t template_special_count(const id_template *t) {
  size_t count = 0;
  for (int i = 0; i < t->count; i++) count += t->items[i].id >= 0;
  return count;
}

void template_fill(const id_template *t, const id_range texts[2], bool with_special_tokens,
                   scratch *ids, scratch *type_ids) {
  for (const struct template_item *item = t->items; item < t->items + t->count; item++) {
    id_range part =
        item->id < 0 ? texts[item->id == B] : (id_range){&item->id, with_special_tokens};
    scratch_add(ids, part.ids, part.count * sizeof(int32_t));
    int32_t *types = scratch_extend(type_ids, part.count * sizeof(int32_t));
    for (size_t i = 0; types && i < part.count; i++) types[i] = item->type_id;
  }
}

static pipit_status set_templates(post_processor *p, id_template single, id_template pair) {
  OP_SUPPORT(!p->has_template, "a second step that adds special tokens is not supported");
  *p = (post_processor){single, pair, true};
  return PIPIT_OK;
}

// Each is written as [token, id].
static pipit_status read_cls_and_sep(json_t *object, int32_t *cls, int32_t *sep) {
  OP_TRY(field_convert(json_array_get(json_object_get(object, "cls"), 1),
                       (field){"cls[1]", FIELD_INT, cls, REQUIRED}));
  return field_convert(json_array_get(json_object_get(object, "sep"), 1),
                       (field){"sep[1]", FIELD_INT, sep, REQUIRED});
}

static pipit_status read_bert(json_t *object, void *p) {
  int32_t cls = 0, sep = 0;
  OP_TRY(FIELDS_READ(object, {"cls"}, {"sep"}));
  OP_TRY(read_cls_and_sep(object, &cls, &sep));
  return set_templates(p, (id_template){{{cls}, {A}, {sep}}, 3},
                       (id_template){{{cls}, {A}, {sep}, {B, 1}, {sep, 1}}, 5});
}

static pipit_status read_roberta(json_t *object, void *p) {
  int32_t cls = 0, sep = 0;
  // The last two change only offsets.
  OP_TRY(FIELDS_READ(object, {"cls"}, {"sep"}, {"trim_offsets"}, {"add_prefix_space"}));
  OP_TRY(read_cls_and_sep(object, &cls, &sep));
  return set_templates(p, (id_template){{{cls}, {A}, {sep}}, 3},
                       (id_template){{{cls}, {A}, {sep}, {sep}, {B}, {sep}}, 6});
}

// As a post-processor it changes only offsets.
static pipit_status read_byte_level(json_t *object, void *p) {
  return byte_level_read(object, &(byte_level){0});
}

static pipit_status add_item(id_template *t, int32_t id, int32_t type_id) {
  OP_REQUIRE(t->count < TEMPLATE_MAX_ITEMS, "there are more than %d items", TEMPLATE_MAX_ITEMS);
  // Truncation counts each text once.
  for (int i = 0; i < t->count && id < 0; i++) {
    OP_SUPPORT(t->items[i].id != id, "repeating a text is not supported");
  }
  t->items[t->count++] = (struct template_item){id, type_id};
  return PIPIT_OK;
}

static pipit_status add_special_token(id_template *t, json_t *token, int32_t type_id) {
  json_t *ids = NULL;
  OP_TRY(FIELDS_READ(token, {"ids", FIELD_LIST, &ids, REQUIRED}, {"id"}, {"tokens"}));
  for (size_t i = 0; i < json_array_size(ids); i++) {
    int32_t id = 0;
    OP_TRY(field_convert(json_array_get(ids, i), (field){"ids", FIELD_INT, &id, REQUIRED}));
    OP_TRY(add_item(t, id, type_id));
  }
  return PIPIT_OK;
}

static pipit_status read_item(json_t *item, json_t *special_tokens, bool is_pair, id_template *t) {
  json_t *text = NULL, *special = NULL;
  OP_TRY(FIELDS_READ(item, {"Sequence", FIELD_OBJECT, &text},
                     {"SpecialToken", FIELD_OBJECT, &special}));
  OP_REQUIRE(!text != !special, "an item needs either 'Sequence' or 'SpecialToken'");
  span name = SPAN("");
  int32_t type_id = 0;
  OP_TRY(FIELDS_READ(text ? text : special, {"id", FIELD_TEXT, &name, REQUIRED},
                     {"type_id", FIELD_INT, &type_id}));
  if (text) {
    OP_REQUIRE(span_is(name, "A") || (is_pair && span_is(name, "B")), "there is no text '%.*s'",
               SPAN_SHOWN(name));
    return add_item(t, span_is(name, "A") ? A : B, type_id);
  }
  json_t *token = json_object_getn(special_tokens, name.data, name.size);
  OP_REQUIRE(token, "'%.*s' is not in 'special_tokens'", SPAN_SHOWN(name));
  return add_special_token(t, token, type_id);
}

static pipit_status read_templates(json_t *object, void *p) {
  static const char *const keys[] = {"single", "pair"};
  json_t *lists[2] = {0}, *special_tokens = NULL;
  OP_TRY(FIELDS_READ(object, {keys[0], FIELD_LIST, &lists[0], REQUIRED},
                     {keys[1], FIELD_LIST, &lists[1], REQUIRED},
                     {"special_tokens", FIELD_OBJECT, &special_tokens}));
  id_template templates[2] = {0};
  for (int is_pair = 0; is_pair < 2; is_pair++) {
    for (size_t i = 0; i < json_array_size(lists[is_pair]); i++) {
      json_t *item = json_array_get(lists[is_pair], i);
      OP_TRY_IN(read_item(item, special_tokens, is_pair, &templates[is_pair]), "%s", keys[is_pair]);
    }
  }
  return set_templates(p, templates[0], templates[1]);
}

pipit_status post_processor_read(json_t *object, post_processor *p) {
  static const part_reader readers[] = {
      {"BertProcessing", read_bert},
      {"ByteLevel", read_byte_level},
      {"RobertaProcessing", read_roberta},
      {"TemplateProcessing", read_templates},
  };
  *p = (post_processor){{{{A}}, 1}, {{{A}, {B, 1}}, 2}};
  return part_read(object, "processors", readers, OP_COUNT(readers), p);
}
