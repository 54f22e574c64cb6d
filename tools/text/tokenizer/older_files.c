#include "tools/text/tokenizer/older_files.h"

#include <stdlib.h>

#define JSON_TEXT(...) #__VA_ARGS__

// clang-format off
static const char bert_tokens[] = JSON_TEXT({
  "unk_token": "[UNK]", "sep_token": "[SEP]", "pad_token": "[PAD]", "cls_token": "[CLS]",
  "mask_token": "[MASK]"});
static const char mpnet_tokens[] = JSON_TEXT({
  "bos_token": "<s>", "eos_token": "</s>", "unk_token": "[UNK]", "sep_token": "</s>",
  "pad_token": "<pad>", "cls_token": "<s>", "mask_token": {"content": "<mask>", "lstrip": true}});
static const char roberta_tokens[] = JSON_TEXT({
  "bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>", "sep_token": "</s>",
  "pad_token": "<pad>", "cls_token": "<s>", "mask_token": {"content": "<mask>", "lstrip": true}});
static const char gpt2_tokens[] = JSON_TEXT({
  "bos_token": "<|endoftext|>", "eos_token": "<|endoftext|>", "unk_token": "<|endoftext|>"});
// clang-format on

static const older_family families[] = {
    {"bert", "BertTokenizer", false, "BertProcessing", bert_tokens},
    {"distilbert", "DistilBertTokenizer", false, "BertProcessing", bert_tokens},
    {"gpt2", "GPT2Tokenizer", true, NULL, gpt2_tokens},
    {"mpnet", "MPNetTokenizer", false, "RobertaProcessing", mpnet_tokens},
    {"roberta", "RobertaTokenizer", true, "RobertaProcessing", roberta_tokens},
};

// In the order in which those that the vocabulary lacks get their ids.
static const char *const token_keys[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                         "pad_token", "cls_token", "mask_token"};

pipit_status older_family_find(json_t *options, json_t *model_config, const older_family **family) {
  span name = {0};
  OP_TRY(field_read(model_config, (field){"model_type", FIELD_TEXT, &name}));
  OP_TRY(field_read(model_config, (field){"tokenizer_class", FIELD_TEXT, &name}));
  OP_TRY(field_read(options, (field){"tokenizer_class", FIELD_TEXT, &name}));
  OP_REQUIRE(name.data, "there is no tokenizer.json, and no config.json that gives the model_type");
  span class_name = span_between(name, 0, span_find(name, 0, SPAN("Fast")));
  for (*family = families; *family < families + OP_COUNT(families); ++*family) {
    if (span_is(name, (*family)->model_type) || span_is(class_name, (*family)->tokenizer_class)) {
      return PIPIT_OK;
    }
  }
  return OP_FAIL(PIPIT_UNSUPPORTED,
                 "'%.*s' needs a tokenizer.json, which transformers' save_pretrained() writes. The "
                 "older files are enough only for bert, distilbert, gpt2, mpnet and roberta",
                 SPAN_SHOWN(name));
}

static json_t *content_of(json_t *token) {
  json_t *content = json_is_object(token) ? json_object_get(token, "content") : token;
  return json_is_string(content) ? content : NULL;
}

json_t *option_token(json_t *options, const char *key) {
  return content_of(json_object_get(options, key));
}

static pipit_status apply_defaults(const older_family *family, json_t *options) {
  json_t *defaults = json_loads(family->defaults, 0, NULL);
  bool failed = json_object_update_missing(options, defaults) != 0;
  // A mask token that is given as a plain string still swallows the space before it.
  json_t *mask = json_object_get(options, "mask_token");
  json_t *default_mask = json_object_get(defaults, "mask_token");
  if (json_is_string(mask) && json_is_object(default_mask)) {
    failed |= json_object_set(default_mask, "content", mask) != 0 ||
              json_object_set(options, "mask_token", default_mask) != 0;
  }
  json_decref(defaults);
  return failed ? OP_NO_MEMORY() : PIPIT_OK;
}

// These belong to transformers' Python tokenizers, or would need another post-processor.
static pipit_status refuse_options(json_t *options) {
  static const char *const keys[] = {"add_bos_token", "add_eos_token", "never_split"};
  for (int i = 0; i < OP_COUNT(keys); i++) {
    json_t *value = json_object_get(options, keys[i]);
    OP_SUPPORT(!json_is_true(value) && !json_array_size(value),
               "'%s' is not supported without a tokenizer.json", keys[i]);
  }
  OP_SUPPORT(!json_is_false(json_object_get(options, "do_basic_tokenize")),
             "turning 'do_basic_tokenize' off is not supported without a tokenizer.json");
  return PIPIT_OK;
}

// Puts a token, which is a string or an object of flags, into an object of tokens by their text.
static pipit_status note_token(json_t *tokens, json_t *token, const char *key, json_t **noted) {
  json_t *content = content_of(token);
  OP_REQUIRE(content, "'%s' has a token that is neither a string nor an object with 'content'",
             key);
  *noted = json_object_get(tokens, json_string_value(content));
  if (*noted) return PIPIT_OK;
  *noted = json_is_object(token) ? json_copy(token) : json_pack("{sO}", "content", content);
  bool failed = json_object_set_new(tokens, json_string_value(content), *noted) != 0;
  return failed ? OP_NO_MEMORY() : PIPIT_OK;
}

static pipit_status note_special_token(json_t *tokens, json_t *token, const char *key) {
  json_t *noted = NULL;
  if (!token || json_is_null(token)) return PIPIT_OK;
  OP_TRY(note_token(tokens, token, key, &noted));
  return json_object_set(noted, "special", json_true()) == 0 ? PIPIT_OK : OP_NO_MEMORY();
}

static pipit_status note_numbered_token(json_t *tokens, json_t *token, const char *key, double id) {
  json_t *noted = NULL;
  OP_TRY(note_token(tokens, token, key, &noted));
  return json_object_set_new(noted, "id", json_real(id)) == 0 ? PIPIT_OK : OP_NO_MEMORY();
}

// The first mention of a token gives its flags.
static pipit_status note_tokens(json_t *options, json_t *added_ids, json_t *tokens) {
  const char *key;
  json_t *value, *numbered = NULL, *more = NULL;
  OP_TRY(field_read(options, (field){"added_tokens_decoder", FIELD_OBJECT, &numbered}));
  OP_TRY(field_read(options, (field){"additional_special_tokens", FIELD_LIST, &more}));
  json_object_foreach(numbered, key, value) {
    OP_TRY(
        note_numbered_token(tokens, value, "added_tokens_decoder", (double)strtol(key, NULL, 10)));
  }
  for (int i = 0; i < OP_COUNT(token_keys); i++) {
    OP_TRY(note_special_token(tokens, json_object_get(options, token_keys[i]), token_keys[i]));
  }
  if (!more) more = json_object_get(options, "extra_special_tokens");
  for (size_t i = 0; i < json_array_size(more); i++) {
    OP_TRY(note_special_token(tokens, json_array_get(more, i), "additional_special_tokens"));
  }
  json_object_foreach(added_ids, key, value) {
    int32_t id = 0;
    OP_TRY_IN(field_convert(value, (field){key, FIELD_INT, &id, REQUIRED}), "added_tokens.json");
    json_t *token = json_string(key);
    pipit_status status = note_numbered_token(tokens, token, key, id);
    json_decref(token);
    OP_TRY(status);
  }
  return PIPIT_OK;
}

typedef struct ranked_token {
  double rank;
  json_t *token;
} ranked_token;

static int compare_ranks(const void *a, const void *b) {
  double first = ((const ranked_token *)a)->rank, second = ((const ranked_token *)b)->rank;
  return (first > second) - (first < second);
}

// New tokens are numbered in the list's order, so those that have an id come first, by that id.
static pipit_status list_tokens(json_t *tokens, json_t *list) {
  ranked_token *ranked = calloc(json_object_size(tokens) + 1, sizeof *ranked);
  if (!ranked) return OP_NO_MEMORY();
  size_t count = 0;
  const char *key;
  json_t *token;
  json_object_foreach(tokens, key, token) {
    json_t *id = json_object_get(token, "id");
    ranked[count] = (ranked_token){id ? json_number_value(id) : INT32_MAX + (double)count, token};
    count++;
  }
  qsort(ranked, count, sizeof *ranked, compare_ranks);
  bool failed = false;
  for (size_t i = 0; i < count; i++) failed |= json_array_append(list, ranked[i].token) != 0;
  free(ranked);
  return failed ? OP_NO_MEMORY() : PIPIT_OK;
}

static pipit_status wordpiece_settings(json_t *options, json_t **settings) {
  bool lowercase = true, chinese = true;
  OP_TRY(field_read(options, (field){"do_lower_case", FIELD_BOOL, &lowercase}));
  OP_TRY(field_read(options, (field){"tokenize_chinese_chars", FIELD_BOOL, &chinese}));
  // clang-format off
  *settings = json_pack(
      "{s{ss sb sb sO?} s{ss} s{sO? ss si} s{ss ss sb} s[]}",
      "normalizer", "type", "BertNormalizer", "lowercase", lowercase,
          "handle_chinese_chars", chinese,
          "strip_accents", json_object_get(options, "strip_accents"),
      "pre_tokenizer", "type", "BertPreTokenizer",
      "model", "unk_token", option_token(options, "unk_token"), "continuing_subword_prefix", "##",
          "max_input_chars_per_word", 100,
      "decoder", "type", "WordPiece", "prefix", "##", "cleanup", true,
      "added_tokens");
  // clang-format on
  return *settings ? PIPIT_OK : OP_NO_MEMORY();
}

static pipit_status bpe_settings(json_t *options, json_t **settings) {
  bool prefix_space = false;
  OP_TRY(field_read(options, (field){"add_prefix_space", FIELD_BOOL, &prefix_space}));
  // clang-format off
  *settings = json_pack(
      "{s{ss sb} s{sb} s{ss} s[]}",
      "pre_tokenizer", "type", "ByteLevel", "add_prefix_space", prefix_space,
      "model", "merges", true,
      "decoder", "type", "ByteLevel",
      "added_tokens");
  // clang-format on
  return *settings ? PIPIT_OK : OP_NO_MEMORY();
}

pipit_status older_settings(const older_family *family, json_t *options, json_t *added_ids,
                            json_t **settings) {
  OP_TRY(refuse_options(options));
  OP_TRY(apply_defaults(family, options));
  OP_TRY((family->is_bpe ? bpe_settings : wordpiece_settings)(options, settings));
  json_t *tokens = json_object();
  pipit_status status = note_tokens(options, added_ids, tokens);
  if (status == PIPIT_OK) status = list_tokens(tokens, json_object_get(*settings, "added_tokens"));
  json_decref(tokens);
  return status;
}

pipit_status older_post_processor(const older_family *family, json_t *options, const tokenizer *t,
                                  json_t **result) {
  *result = NULL;
  if (!family->post_processor) return PIPIT_OK;
  span cls = {0}, sep = {0};
  OP_TRY(field_convert(option_token(options, "cls_token"),
                       (field){"cls_token", FIELD_TEXT, &cls, REQUIRED}));
  OP_TRY(field_convert(option_token(options, "sep_token"),
                       (field){"sep_token", FIELD_TEXT, &sep, REQUIRED}));
  *result = json_pack("{ss s[ni] s[ni]}", "type", family->post_processor, "cls",
                      tokenizer_id(t, cls), "sep", tokenizer_id(t, sep));
  return *result ? PIPIT_OK : OP_NO_MEMORY();
}
