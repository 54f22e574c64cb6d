#include "tools/text/tokens.h"

#include <stdlib.h>

#include "engine/api.h"
#include "models/folder.h"
#include "ops/core/element.h"

static pipit_status read_positions(const json_t *config, pipit_tokenizer *t) {
  const char *type = json_string_value(json_object_get(config, "model_type"));
  const json_t *positions = json_object_get(config, "max_position_embeddings");
  size_t count = (size_t)fmin(fmax(json_number_value(positions), 0), INT32_MAX);
  // RoBERTa's kind keeps its first positions for padding.
  bool reserves = word_index(type, WORDS("roberta", "xlm-roberta", "camembert", "mpnet")) >= 0;
  if (reserves && count) {
    const json_t *pad_id = json_object_get(config, "pad_token_id");
    double reserved = 1 + (json_is_number(pad_id) ? json_number_value(pad_id) : 1);
    OP_REQUIRE(reserved >= 0 && reserved < count, "pad_token_id leaves no position for a token");
    count -= (size_t)reserved;
  }
  if (reserves || word_index(type, WORDS("bert", "distilbert")) >= 0) t->position_count = count;
  if (count && (!t->max_length || count < t->max_length)) t->max_length = count;
  return PIPIT_OK;
}

static pipit_status read_input_names(const json_t *config, pipit_tokenizer *t) {
  const json_t *names = json_object_get(config, "model_input_names"), *name;
  t->omits_type_ids = json_is_array(names);
  size_t i;
  json_array_foreach(names, i, name) {
    if (word_index(json_string_value(name), WORDS("token_type_ids")) == 0)
      t->omits_type_ids = false;
  }
  return PIPIT_OK;
}

static pipit_status read_file(const char *folder, const char *name,
                              pipit_status (*read)(const json_t *, pipit_tokenizer *),
                              pipit_tokenizer *t) {
  json_t *config;
  OP_TRY(models_json_read(folder, name, &config));
  pipit_status status = read(config, t);
  json_decref(config);
  OP_TRY_IN(status, "%s", models_path_join(folder, name).text);
  return PIPIT_OK;
}

static pipit_status load(const char *name, pipit_tokenizer *t) {
  models_path folder;
  OP_TRY(pretrained_folder(name, &folder));
  OP_TRY(tokenizer_load(folder.text, &t->core));
  t->max_length = tokenizer_max_length(t->core);
  OP_TRY(read_file(folder.text, MODELS_CONFIG, read_positions, t));
  return read_file(folder.text, TOKENIZER_CONFIG, read_input_names, t);
}

pipit_status pipit_tokenizer_load(const char *name, pipit_tokenizer **tokenizer) {
  OP_REQUIRE(tokenizer, "pipit_tokenizer_load needs a place for the tokenizer");
  *tokenizer = calloc(1, sizeof **tokenizer);
  if (!*tokenizer) return OP_NO_MEMORY();
  pipit_status status = load(name, *tokenizer);
  if (status != PIPIT_OK) {
    pipit_tokenizer_destroy(*tokenizer);
    *tokenizer = NULL;
  }
  return status;
}

void pipit_tokenizer_destroy(pipit_tokenizer *tokenizer) {
  if (!tokenizer) return;
  tokenizer_output_free(&tokenizer->encoded);
  tokenizer_output_free(&tokenizer->decoded);
  tokenizer_destroy(tokenizer->core);
  free(tokenizer);
}

size_t pipit_tokenizer_max_length(const pipit_tokenizer *tokenizer) {
  return tokenizer ? tokenizer->max_length : 0;
}

pipit_text pipit_tokenizer_token(const pipit_tokenizer *tokenizer, int32_t id) {
  if (!tokenizer) return (pipit_text){0};
  tokenizer_text token = tokenizer_token(tokenizer->core, id);
  return (pipit_text){token.data, token.size};
}

pipit_status tokens_encode(const pipit_tokenizer *t, pipit_text text, const pipit_text *pair,
                           const tokenizer_options *options, tokenizer_output *output) {
  OP_REQUIRE((text.data || !text.length) && (!pair || pair->data || !pair->length),
             "a text's data is NULL");
  tokenizer_text first = {text.data ? text.data : "", text.length}, second = {"", 0};
  if (pair && pair->data) second = (tokenizer_text){pair->data, pair->length};
  return tokenizer_encode(t->core, first, pair ? &second : NULL, options, output);
}

pipit_status pipit_tokenizer_encode(pipit_tokenizer *tokenizer, pipit_text text,
                                    const pipit_text *pair, const pipit_tokenizer_options *options,
                                    const pipit_tokens **tokens) {
  OP_REQUIRE(tokenizer && tokens, "encoding needs a tokenizer and a place for the tokens");
  *tokens = NULL;
  pipit_tokenizer_options read = {0};
  if (options) OP_TRY(API_READ(pipit_tokenizer_options, options, &read));
  tokenizer_options how = {.omit_special_tokens = read.omit_special_tokens,
                           .max_length = read.max_length};
  tokenizer_output *output = &tokenizer->encoded;
  OP_TRY(tokens_encode(tokenizer, text, pair, &how, output));
  tokenizer->tokens =
      (pipit_tokens){output->ids, output->type_ids, output->count, output->truncated};
  *tokens = &tokenizer->tokens;
  return PIPIT_OK;
}

pipit_status pipit_tokenizer_decode(pipit_tokenizer *tokenizer, const int32_t *ids, size_t count,
                                    const pipit_tokenizer_options *options, pipit_text *text) {
  OP_REQUIRE(tokenizer && (ids || !count) && text,
             "decoding needs a tokenizer, ids and a place for the text");
  pipit_tokenizer_options read = {0};
  if (options) OP_TRY(API_READ(pipit_tokenizer_options, options, &read));
  if (read.max_length) count = OP_MIN(count, read.max_length);
  tokenizer_output *output = &tokenizer->decoded;
  OP_TRY(tokenizer_decode(tokenizer->core, ids, count, read.omit_special_tokens, output));
  *text = (pipit_text){output->text.data, output->text.size};
  return PIPIT_OK;
}

// ---- A model's inputs

typedef enum input_kind { NOT_TEXT = -1, IDS, MASK, TYPE_IDS, POSITIONS } input_kind;

// The names are those of transformers, and then those of the first BERT exports.
static input_kind kind_of(const pipit_port *input) {
  int kind = word_index(input->name,
                        WORDS("input_ids", "attention_mask", "token_type_ids", "position_ids"));
  return kind >= 0 ? kind
                   : word_index(input->name, WORDS("input_ids", "input_mask", "segment_ids"));
}

bool tokens_is_mask(const pipit_port *input) { return kind_of(input) == MASK; }

pipit_status tokens_check_input(const pipit_port *input) {
  OP_SUPPORT(kind_of(input) != NOT_TEXT,
             "a text gives input_ids, attention_mask, token_type_ids and position_ids, but not the "
             "model's input '%s'",
             input->name ? input->name : "");
  OP_SUPPORT(input->rank < 0 || input->rank == 2,
             "the input '%s' has %d axes, and a text gives two: the batch and the tokens",
             input->name, input->rank);
  return PIPIT_OK;
}

static void fill_row(const pipit_tokenizer *t, input_kind kind, const pipit_tokens *text,
                     int64_t *row, size_t length) {
  const int32_t *given = kind == IDS ? text->ids : t->omits_type_ids ? NULL : text->type_ids;
  // A text of no tokens still attends to one, since a softmax over none is NaN.
  size_t count = kind == MASK ? OP_MAX(text->count, 1) : text->count;
  for (size_t i = 0; i < count; i++) {
    row[i] = kind == MASK ? 1 : kind == POSITIONS ? (int64_t)i : given ? given[i] : 0;
  }
  int32_t padding = kind == IDS ? OP_MAX(tokenizer_pad_id(t->core), 0) : 0;
  for (size_t i = count; i < length; i++) row[i] = padding;
}

pipit_status tokens_make_input(const pipit_tokenizer *t, const pipit_port *input,
                               const pipit_tokens *texts, size_t count, size_t rows, size_t length,
                               pipit_tensor *tensor) {
  int64_t shape[] = {(int64_t)rows, (int64_t)length};
  OP_TRY(pipit_tensor_create(PIPIT_INT64, 2, shape, PIPIT_HOST, 0, tensor));
  int64_t *values = tensor->data;
  input_kind kind = kind_of(input);
  for (size_t row = 0; row < rows; row++) {
    fill_row(t, kind, &texts[OP_MIN(row, count - 1)], values + row * length, length);
  }
  if (input->type == PIPIT_NO_TYPE || input->type == PIPIT_INT64) return PIPIT_OK;
  pipit_tensor wide = *tensor;
  pipit_status status = pipit_tensor_create(input->type, 2, shape, PIPIT_HOST, 0, tensor);
  for (size_t i = 0; status == PIPIT_OK && i < rows * length; i++) {
    op_store_double(tensor->data, tensor->type, (int64_t)i, (double)values[i]);
  }
  pipit_tensor_destroy(&wide);
  return status;
}

pipit_status pipit_tokenizer_prepare(const pipit_tokenizer *tokenizer, const pipit_tokens *tokens,
                                     const pipit_port *input, pipit_tensor *tensor) {
  OP_REQUIRE(
      tokenizer && tokens && input && tensor,
      "pipit_tokenizer_prepare needs a tokenizer, tokens, an input and a place for a tensor");
  *tensor = (pipit_tensor){0};
  OP_TRY(tokens_check_input(input));
  bool fixed = input->rank == 2 && input->shape[1] > 0;
  size_t length = fixed ? (size_t)input->shape[1] : OP_MAX(tokens->count, 1);
  OP_REQUIRE(tokens->count <= length, "the text has %zu tokens, and the input '%s' takes %zu",
             tokens->count, input->name, length);
  return tokens_make_input(tokenizer, input, tokens, 1, 1, length, tensor);
}
