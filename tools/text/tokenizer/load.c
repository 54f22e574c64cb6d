// Finds a folder's tokenizer files, and builds the parts from them.
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/text/tokenizer/older_files.h"
#include "tools/text/tokenizer/pipeline.h"

// What loading needs only for a while.
typedef struct loading {
  const char *folder;
  int directory;
  definition found;
  json_t *options, *special_tokens, *model_config, *added_ids;  // each {} if its file is missing
} loading;

typedef pipit_status file_reader(span file, void *result);

static pipit_status read_text(span file, file_reader *read, void *result) {
  OP_REQUIRE(file.size <= DEFINITION_MAX_FILE_SIZE, "the file is larger than 256 MiB");
  span byte_order_mark = SPAN("\uFEFF");
  if (span_starts_with(file, byte_order_mark)) file = span_from(file, byte_order_mark.size);
  return read(file, result);
}

static pipit_status read_open_file(int file, file_reader *read, void *result) {
  struct stat about;
  if (file < 0 || fstat(file, &about) != 0) return OP_FAIL(PIPIT_IO_ERROR, "cannot open it: %m");
  if (!S_ISREG(about.st_mode)) return OP_FAIL(PIPIT_IO_ERROR, "it is not a regular file");
  size_t size = (size_t)about.st_size;
  OP_REQUIRE(size > 0, "the file is empty");
  void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
  if (data == MAP_FAILED) return OP_FAIL(PIPIT_IO_ERROR, "cannot map it: %m");
  pipit_status status = read_text((span){data, size}, read, result);
  munmap(data, size);
  return status;
}

static pipit_status read_file(const loading *l, const char *name, file_reader *read, void *result) {
  int file = openat(l->directory, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  pipit_status status = read_open_file(file, read, result);
  if (file >= 0) close(file);
  OP_TRY_IN(status, "%s/%s", l->folder, name);
  return PIPIT_OK;
}

// A broken link counts, so that it is reported and not passed over.
static bool has_file(const loading *l, const char *name) {
  return fstatat(l->directory, name, &(struct stat){0}, AT_SYMLINK_NOFOLLOW) == 0 ||
         errno != ENOENT;
}

static pipit_status parse_config(span file, void *result) {
  json_error_t error;
  // transformers writes "no limit" as an integer of 31 digits.
  json_t *config = json_loadb(file.data, file.size, JSON_DECODE_INT_AS_REAL, &error);
  *(json_t **)result = config;
  OP_REQUIRE(config, "line %d: %s", error.line, error.text);
  OP_REQUIRE(json_is_object(config), "expected an object");
  return PIPIT_OK;
}

static pipit_status read_config(const loading *l, const char *name, json_t **config) {
  if (has_file(l, name)) return read_file(l, name, parse_config, config);
  *config = json_object();
  return *config ? PIPIT_OK : OP_NO_MEMORY();
}

static pipit_status read_configs(loading *l) {
  OP_TRY(read_config(l, "config.json", &l->model_config));
  OP_TRY(read_config(l, "tokenizer_config.json", &l->options));
  OP_TRY(read_config(l, "special_tokens_map.json", &l->special_tokens));
  // In transformers the map wins, unless the options are of the newer kind.
  int failed = json_object_get(l->options, "added_tokens_decoder")
                   ? json_object_update_missing(l->options, l->special_tokens)
                   : json_object_update(l->options, l->special_tokens);
  return failed ? OP_NO_MEMORY() : PIPIT_OK;
}

static pipit_status read_side(json_t *object, const char *key, const char *right, const char *left,
                              bool *is_left) {
  int side = *is_left;
  OP_TRY(field_choose(object, key, (const char *[]){right, left, NULL}, &side));
  *is_left = side;
  return PIPIT_OK;
}

static pipit_status check_template(const tokenizer *t, const id_template *template) {
  for (int i = 0; i < template->count; i++) {
    int32_t id = template->items[i].id;
    OP_REQUIRE(id < 0 || tokenizer_token(t, id).data, "post_processor: no token has the id %d", id);
  }
  return PIPIT_OK;
}

static pipit_status build(definition *d, tokenizer *t) {
  json_t *model = NULL, *added = NULL, *normalize = NULL, *pre = NULL, *post = NULL, *decode = NULL;
  json_t *truncation = NULL, *padding = NULL;
  t->settings = json_incref(d->settings);
  OP_TRY(field_choose(t->settings, "version", (const char *[]){"1.0", NULL}, &(int){0}));
  OP_TRY(FIELDS_READ(t->settings, {"version"}, {"model", FIELD_OBJECT, &model, REQUIRED},
                     {"added_tokens", FIELD_LIST, &added}, {"normalizer", FIELD_OBJECT, &normalize},
                     {"pre_tokenizer", FIELD_OBJECT, &pre}, {"post_processor", FIELD_OBJECT, &post},
                     {"decoder", FIELD_OBJECT, &decode}, {"truncation", FIELD_OBJECT, &truncation},
                     {"padding", FIELD_OBJECT, &padding}));
  OP_TRY_IN(subword_read(model, d, &t->model), "model");
  OP_TRY_IN(normalizer_read(normalize, &t->normalizer), "normalizer");
  OP_TRY_IN(added_tokens_read(added, &t->model.tokens, &t->normalizer, &t->added), "added_tokens");
  OP_TRY_IN(pre_tokenizer_read(pre, &t->pre_tokenizer), "pre_tokenizer");
  OP_TRY_IN(post_processor_read(post, &t->post_processor), "post_processor");
  OP_TRY(check_template(t, &t->post_processor.single));
  OP_TRY(check_template(t, &t->post_processor.pair));
  OP_TRY_IN(decoder_read(decode, &t->decoder), "decoder");
  // The lengths in these two are those of the last call before saving. Here the caller gives them.
  OP_TRY_IN(read_side(truncation, "direction", "Right", "Left", &t->truncates_left), "truncation");
  t->pad_id = -1;
  OP_TRY_IN(field_read(padding, (field){"pad_id", FIELD_INT, &t->pad_id}), "padding");
  return PIPIT_OK;
}

static pipit_status apply_options(const loading *l, tokenizer *t) {
  OP_TRY(read_side(l->options, "truncation_side", "right", "left", &t->truncates_left));
  OP_TRY(field_read(l->options, (field){"split_special_tokens", FIELD_BOOL, &t->special_as_text}));

  json_t *length = json_object_get(l->options, "model_max_length");
  if (!length) length = json_object_get(l->options, "max_len");
  int32_t max_length = 0;
  if (json_number_value(length) <= INT32_MAX) {
    OP_TRY(field_convert(length, (field){"model_max_length", FIELD_INT, &max_length}));
  }
  t->max_length = (size_t)max_length;

  json_t *pad = option_token(l->options, "pad_token");
  int32_t pad_id = tokenizer_id(t, (span){json_string_value(pad), json_string_length(pad)});
  if (pad_id >= 0) t->pad_id = pad_id;
  json_t *model_pad = json_object_get(l->model_config, "pad_token_id");
  double number = json_is_number(model_pad) ? json_number_value(model_pad) : -1;
  if (t->pad_id < 0 && number >= 0 && number < tokenizer_id_count(t)) t->pad_id = (int32_t)number;
  return PIPIT_OK;
}

static pipit_status build_from_older_files(loading *l, const older_family *family, tokenizer *t) {
  OP_TRY(older_settings(family, l->options, l->added_ids, &l->found.settings));
  OP_TRY(build(&l->found, t));
  json_t *post = NULL;
  OP_TRY(older_post_processor(family, l->options, t, &post));
  pipit_status status = post_processor_read(post, &t->post_processor);
  json_decref(post);
  return status;
}

static pipit_status load_older_files(loading *l, tokenizer *t) {
  if (!has_file(l, "vocab.txt") && !has_file(l, "vocab.json")) {
    return OP_FAIL(PIPIT_IO_ERROR, "%s has no tokenizer.json, vocab.txt or vocab.json", l->folder);
  }
  const older_family *family = NULL;
  OP_TRY_IN(older_family_find(l->options, l->model_config, &family), "%s", l->folder);
  OP_TRY(read_config(l, "added_tokens.json", &l->added_ids));
  if (family->is_bpe) {
    OP_TRY(read_file(l, "vocab.json", definition_read_vocab_json, &l->found));
    OP_TRY(read_file(l, "merges.txt", definition_read_merges_txt, &l->found));
  } else {
    OP_TRY(read_file(l, "vocab.txt", definition_read_vocab_txt, &l->found));
  }
  OP_TRY_IN(build_from_older_files(l, family, t), "the tokenizer files of %s", l->folder);
  return PIPIT_OK;
}

static pipit_status load_folder(loading *l, tokenizer *t) {
  OP_REQUIRE(l->folder, "the folder is NULL");
  l->directory = open(l->folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (l->directory < 0) return OP_FAIL(PIPIT_IO_ERROR, "cannot open the folder %s: %m", l->folder);
  OP_TRY(read_configs(l));
  if (has_file(l, "tokenizer.json")) {
    OP_TRY(read_file(l, "tokenizer.json", definition_read_tokenizer_json, &l->found));
    OP_TRY_IN(build(&l->found, t), "%s/tokenizer.json", l->folder);
  } else {
    OP_TRY(load_older_files(l, t));
  }
  OP_TRY_IN(apply_options(l, t), "%s/tokenizer_config.json", l->folder);
  return PIPIT_OK;
}

static pipit_status load_memory(span json, definition *d, tokenizer *t) {
  OP_REQUIRE(json.data, "the JSON is NULL");
  OP_TRY(read_text(json, definition_read_tokenizer_json, d));
  return build(d, t);
}

static pipit_status create(tokenizer **result) {
  OP_REQUIRE(result, "the place for the tokenizer is NULL");
  *result = calloc(1, sizeof **result);
  return *result ? PIPIT_OK : OP_NO_MEMORY();
}

static pipit_status finish(pipit_status status, loading *l, tokenizer **result) {
  if (l->directory >= 0) close(l->directory);
  definition_free(&l->found);
  json_decref(l->options);
  json_decref(l->special_tokens);
  json_decref(l->model_config);
  json_decref(l->added_ids);
  if (status != PIPIT_OK && result) {
    tokenizer_destroy(*result);
    *result = NULL;
  }
  return publish(status);
}

pipit_status tokenizer_load(const char *folder, tokenizer **result) {
  loading l = {folder, -1};
  pipit_status status = create(result);
  return finish(status == PIPIT_OK ? load_folder(&l, *result) : status, &l, result);
}

pipit_status tokenizer_load_memory(tokenizer_text json, tokenizer **result) {
  loading l = {NULL, -1};
  pipit_status status = create(result);
  return finish(status == PIPIT_OK ? load_memory(json, &l.found, *result) : status, &l, result);
}

void tokenizer_destroy(tokenizer *t) {
  if (!t) return;
  added_tokens_free(&t->added);
  normalizer_free(&t->normalizer);
  pre_tokenizer_free(&t->pre_tokenizer);
  subword_free(&t->model);
  decoder_free(&t->decoder);
  json_decref(t->settings);
  free(t);
}
