#include "tools/text/tokenizer/spelling.h"

pipit_status byte_level_read(json_t *object, byte_level *settings) {
  *settings = (byte_level){true, true};
  return FIELDS_READ(object, {"add_prefix_space", FIELD_BOOL, &settings->add_prefix_space},
                     {"use_regex", FIELD_BOOL, &settings->use_regex}, {"trim_offsets"});
}

pipit_status metaspace_read(json_t *object, metaspace *settings) {
  static const char *const schemes[] = {"always", "first", "never", NULL};
  *settings = (metaspace){.split = true};
  // Older files have add_prefix_space for the scheme, and repeat the replacement as str_rep.
  bool add_prefix_space = true;
  OP_TRY(FIELDS_READ(object, {"replacement", FIELD_CHARACTER, &settings->replacement, REQUIRED},
                     {"add_prefix_space", FIELD_BOOL, &add_prefix_space},
                     {"split", FIELD_BOOL, &settings->split}, {"prepend_scheme"}, {"str_rep"}));
  int scheme = add_prefix_space ? PREPEND_ALWAYS : PREPEND_NEVER;
  OP_TRY(field_choose(object, "prepend_scheme", schemes, &scheme));
  OP_REQUIRE(add_prefix_space || scheme == PREPEND_NEVER,
             "'add_prefix_space' and 'prepend_scheme' disagree");
  settings->prepend = (prepend_scheme)scheme;
  return PIPIT_OK;
}
