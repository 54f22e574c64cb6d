#include "tools/text/sentence_files.h"

#include "engine/api.h"
#include "models/checkpoint.h"
#include "models/folder.h"

#define MODULES "modules.json"
#define MODEL_CONFIG "config_sentence_transformers.json"
#define PACKAGE "sentence_transformers."
#define VECTOR "sentence_embedding"

typedef struct reading {
  encoder *encoder;
  head *head;
  sentence_settings *settings;
  const char *folder, *path;  // of the file that is being read
} reading;

// `config` is NULL if there is no such file.
typedef pipit_status config_reader(const reading *r, json_t *config);

static pipit_status read_config(reading r, const char *folder, const char *name,
                                config_reader *read) {
  json_t *config;
  OP_TRY(models_json_read(folder, name, &config));
  models_path path = models_path_join(folder, name);
  r.folder = folder;
  r.path = path.text;
  pipit_status status = read(&r, config);
  json_decref(config);
  OP_TRY_IN(status, "%s", path.text);
  return PIPIT_OK;
}

static bool says_nothing(const json_t *value) {
  return !setting_is_given(value) || (json_is_object(value) && !json_object_size(value));
}

static void name_other_keys(const reading *r, json_t *config, const char *const *known) {
  const char *key;
  const json_t *value;
  json_object_foreach(config, key, value) {
    if (word_index(key, known) >= 0 || says_nothing(value)) continue;
    api_notice(&r->encoder->runner_options, "warning: pipit does not follow the key '%s' of %s",
               key, r->path);
  }
}

static pipit_status require_word(const json_t *config, const char *key, const char *only) {
  const char *word = only;
  OP_TRY(setting_string(config, key, &word));
  OP_SUPPORT(!strcmp(word, only), "%s is '%s', and pipit implements only '%s'", key, word, only);
  return PIPIT_OK;
}

static const char *class_name(const char *qualified) {
  const char *dot = strrchr(qualified, '.');
  return dot ? dot + 1 : qualified;
}

// ---- The modules

static pipit_status read_transformer(const reading *r, json_t *config) {
  name_other_keys(r, config,
                  WORDS("max_seq_length", "do_lower_case", "transformer_task", "module_output_name",
                        "modality_config", "unpad_inputs"));
  OP_TRY(require_word(config, "transformer_task", "feature-extraction"));
  OP_TRY(require_word(config, "module_output_name", "token_embeddings"));
  OP_TRY(setting_count(config, "max_seq_length", &r->settings->max_length));
  return setting_flag(config, "do_lower_case", &r->settings->lower_case);
}

static pipit_status add_mode(encoder *e, const json_t *name) {
  int mode = word_index(json_string_value(name), pooling_names);
  OP_REQUIRE(json_is_string(name), "pooling_mode is neither a name nor a list of names");
  OP_SUPPORT(mode >= 0, "pipit does not implement the pooling mode '%s'", json_string_value(name));
  for (int i = 0; i < e->mode_count; i++) {
    OP_SUPPORT((int)e->modes[i] != mode, "pooling_mode names '%s' twice", pooling_names[mode]);
  }
  e->modes[e->mode_count++] = mode;
  return PIPIT_OK;
}

static pipit_status read_pooling(const reading *r, json_t *config) {
  // Older files have a flag for each mode, and they come first here.
  const char *const *keys =
      WORDS("pooling_mode_cls_token", "pooling_mode_max_tokens", "pooling_mode_mean_tokens",
            "pooling_mode_mean_sqrt_len_tokens", "pooling_mode_weightedmean_tokens",
            "pooling_mode_lasttoken", "pooling_mode", "include_prompt", "embedding_dimension",
            "word_embedding_dimension");
  OP_REQUIRE(config, "the file is missing");
  name_other_keys(r, config, keys);
  encoder *e = r->encoder;
  const json_t *modes = json_object_get(config, "pooling_mode");
  for (size_t i = 0; i < json_array_size(modes); i++) OP_TRY(add_mode(e, json_array_get(modes, i)));
  if (setting_is_given(modes) && !json_is_array(modes)) OP_TRY(add_mode(e, modes));
  for (int mode = 0; mode < POOLING_COUNT && !setting_is_given(modes); mode++) {
    bool chosen = false;
    OP_TRY(setting_flag(config, keys[mode], &chosen));
    if (chosen) e->modes[e->mode_count++] = mode;
  }
  if (!e->mode_count) e->modes[e->mode_count++] = POOLING_MEAN;
  head_pool(r->head, e->modes, e->mode_count);
  bool includes_prompt = true;
  OP_TRY(setting_flag(config, "include_prompt", &includes_prompt));
  r->settings->excludes_prompt = !includes_prompt;
  return PIPIT_OK;
}

static pipit_status require_vector(const json_t *config) {
  OP_TRY(require_word(config, "module_input_name", VECTOR));
  return require_word(config, "module_output_name", VECTOR);
}

static pipit_status read_activation(const json_t *config, const char **op) {
  const char *name = "torch.nn.Tanh";
  OP_TRY(setting_string(config, "activation_function", &name));
  int kind = word_index(class_name(name), WORDS("Tanh", "ReLU", "GELU", "Sigmoid", "Identity"));
  OP_SUPPORT(kind >= 0 && !strncmp(name, "torch.", 6), "pipit does not implement the activation %s",
             name);
  *op = WORDS("Tanh", "Relu", "Gelu", "Sigmoid", "Identity")[kind];
  return PIPIT_OK;
}

static pipit_status add_dense(const reading *r, const json_t *config, const checkpoint *weights) {
  bool has_bias = true, residual = false;
  size_t in = 0, out = 0;
  const char *activation;
  OP_TRY(setting_flag(config, "bias", &has_bias));
  OP_TRY(setting_flag(config, "use_residual", &residual));
  OP_SUPPORT(!residual, "pipit does not implement use_residual");
  OP_TRY(setting_count(config, "in_features", &in));
  OP_TRY(setting_count(config, "out_features", &out));
  OP_TRY(read_activation(config, &activation));
  pipit_tensor weight, bias = {.rank = 1, .shape = {(int64_t)out}};
  OP_TRY(checkpoint_get(weights, "linear.weight", &weight));
  if (has_bias) OP_TRY(checkpoint_get(weights, "linear.bias", &bias));
  OP_REQUIRE(weight.rank == 2 && weight.shape[0] == (int64_t)out && weight.shape[1] == (int64_t)in,
             "the tensor linear.weight is %s, and out_features x in_features is %zux%zu",
             op_shape_text(&weight).text, out, in);
  OP_REQUIRE(bias.rank == 1 && bias.shape[0] == (int64_t)out,
             "the tensor linear.bias is %s, and out_features is %zu", op_shape_text(&bias).text,
             out);
  head_dense(r->head, &weight, has_bias ? &bias : NULL, activation);
  return r->head->status;
}

static pipit_status read_dense(const reading *r, json_t *config) {
  OP_REQUIRE(config, "the file is missing");
  name_other_keys(r, config,
                  WORDS("in_features", "out_features", "bias", "activation_function",
                        "use_residual", "module_input_name", "module_output_name"));
  OP_TRY(require_vector(config));
  checkpoint *weights;
  OP_TRY(checkpoint_open(r->folder, &weights));
  pipit_status status = add_dense(r, config, weights);
  checkpoint_close(weights);
  return status;
}

static pipit_status read_normalize(const reading *r, json_t *config) {
  name_other_keys(r, config, WORDS("module_input_name", "module_output_name"));
  head_normalize(r->head);
  return require_vector(config);
}

static pipit_status read_module(const reading *r, const json_t *module, size_t index) {
  const char *type = json_string_value(json_object_get(module, "type")), *place = "";
  OP_REQUIRE(type, MODULES ": module %zu has no type", index);
  OP_TRY_IN(setting_string(module, "path", &place), MODULES);
  OP_REQUIRE(!*place || models_stays_in_folder(place), MODULES ": the path '%s' leaves the folder",
             place);
  enum { TRANSFORMER, POOLING, DENSE, NORMALIZE, DROPOUT };
  int kind = word_index(class_name(type),
                        WORDS("Transformer", "Pooling", "Dense", "Normalize", "Dropout"));
  OP_SUPPORT(kind >= 0 && !strncmp(type, PACKAGE, strlen(PACKAGE)),
             MODULES ": pipit does not implement the module %s", type);
  OP_SUPPORT(index <= POOLING ? kind == (int)index : kind > POOLING,
             MODULES
             ": module %zu is a %s, and pipit takes a Transformer, a Pooling, and then only "
             "Dense and Normalize",
             index, class_name(type));
  OP_SUPPORT(kind != TRANSFORMER || !*place || !strcmp(place, "."),
             MODULES
             ": the Transformer is in %s; move its files to the top, and make its path \"\"",
             place);
  if (kind == TRANSFORMER || kind == DROPOUT) return PIPIT_OK;
  config_reader *read = kind == POOLING ? read_pooling
                        : kind == DENSE ? read_dense
                                        : read_normalize;
  return read_config(*r, models_path_join(r->encoder->folder.text, place).text, MODELS_CONFIG,
                     read);
}

static pipit_status read_modules(const reading *r) {
  models_path path = models_path_join(r->encoder->folder.text, MODULES);
  models_bytes file;
  json_t *modules = NULL;
  OP_TRY(models_file_map(path.text, &file));
  pipit_status status = models_json_parse(file, &modules);
  models_file_unmap(file);
  OP_TRY_IN(status, "%s", path.text);
  for (size_t i = 0; status == PIPIT_OK && i < json_array_size(modules); i++) {
    status = read_module(r, json_array_get(modules, i), i);
  }
  json_decref(modules);
  OP_TRY(status);
  OP_SUPPORT(r->encoder->mode_count, "%s lists no Pooling module, so a text has no one vector",
             path.text);
  return PIPIT_OK;
}

// ---- The whole model

// As sentence-transformers does for a folder that it did not write.
static pipit_status pool_by_default(const reading *r, json_t *config) {
  encoder *e = r->encoder;
  const char *class =
      json_string_value(json_array_get(json_object_get(config, "architectures"), 0));
  bool causal = class && strstr(class, "ForCausalLM");
  e->modes[e->mode_count++] = causal ? POOLING_LAST_TOKEN : POOLING_MEAN;
  head_pool(r->head, e->modes, 1);
  api_notice(&e->runner_options,
             "the folder has no " MODULES ", so a vector is %s, and is not normalised",
             causal ? "that of a text's last token" : "the mean over a text's tokens");
  return PIPIT_OK;
}

static pipit_status read_prompts(json_t *config, sentence_settings *settings) {
  const json_t *prompts = json_object_get(config, "prompts");
  const char *name = NULL, **chosen = settings->prompts;
  OP_REQUIRE(!setting_is_given(prompts) || json_is_object(prompts), "prompts is not an object");
  OP_TRY(setting_string(config, "default_prompt_name", &name));
  OP_REQUIRE(!name || json_object_get(prompts, name), "default_prompt_name '%s' names no prompt",
             name);
  if (name) OP_TRY(setting_string(prompts, name, &chosen[PIPIT_TEXT_PLAIN]));
  OP_TRY(setting_string(prompts, "query", &chosen[PIPIT_TEXT_QUERY]));
  for (const char *const *key = WORDS("document", "passage", "corpus"); *key; key++) {
    const char **prompt = &chosen[PIPIT_TEXT_DOCUMENT];
    if (!*prompt || !**prompt) OP_TRY(setting_string(prompts, *key, prompt));
  }
  for (int role = PIPIT_TEXT_QUERY; role <= PIPIT_TEXT_DOCUMENT; role++) {
    if (!chosen[role]) chosen[role] = chosen[PIPIT_TEXT_PLAIN];
  }
  return PIPIT_OK;
}

static pipit_status read_model_config(const reading *r, json_t *config) {
  r->settings->config = json_incref(config);
  name_other_keys(r, config,
                  WORDS("prompts", "default_prompt_name", "similarity_fn_name", "truncate_dim",
                        "model_type", "requirements", "__version__"));
  OP_TRY(require_word(config, "model_type", "SentenceTransformer"));
  OP_TRY(read_prompts(config, r->settings));
  const char *name = "cosine";
  OP_TRY(setting_string(config, "similarity_fn_name", &name));
  int measure = word_index(strcmp(name, "dot_product") ? name : "dot",
                           WORDS("cosine", "dot", "euclidean", "manhattan"));
  OP_SUPPORT(measure >= 0, "pipit does not implement the similarity '%s'", name);
  r->settings->measure = measure;
  size_t dimension = 0;
  OP_TRY(setting_count(config, "truncate_dim", &dimension));
  if (dimension) head_keep_first(r->head, dimension);
  return PIPIT_OK;
}

// The output with a vector for each token, or NULL.
static const pipit_port *find_token_vectors(const encoder *e) {
  const pipit_port *found = encoder_find_output(e, "last_hidden_state");
  if (!found) found = encoder_find_output(e, "token_embeddings");
  const pipit_port *first = pipit_model_output(e->model, 0);
  bool fits = first && first->rank == 3 && !strstr(first->name, "logits");
  return found ? found : fits ? first : NULL;
}

// The output of a model that pools by itself, or NULL.
static const pipit_port *find_text_vectors(const encoder *e) {
  const pipit_port *found = encoder_find_output(e, VECTOR);
  const pipit_port *first = pipit_model_output(e->model, 0);
  bool fits = first && first->rank == 2 && !strstr(first->name, "logits");
  return found ? found : fits ? first : NULL;
}

pipit_status sentence_files_read(encoder *e, head *h, sentence_settings *settings) {
  reading r = {e, h, settings};
  const char *folder = e->folder.text;
  const pipit_port *tokens = find_token_vectors(e), *texts = find_text_vectors(e);
  OP_SUPPORT(tokens || texts,
             "the model has no output last_hidden_state or " VECTOR ", so it gives no embeddings");
  if (tokens && models_has_file(folder, MODULES)) {
    e->output = tokens->name;
    OP_TRY(read_modules(&r));
  } else if (texts) {
    e->output = texts->name;
    api_notice(&e->runner_options, "the model pools by itself: a vector is its output '%s'",
               texts->name);
  } else {
    e->output = tokens->name;
    OP_TRY(read_config(r, folder, MODELS_CONFIG, pool_by_default));
  }
  OP_TRY(read_config(r, folder, "sentence_bert_config.json", read_transformer));
  return read_config(r, folder, MODEL_CONFIG, read_model_config);
}
