#include "models/architectures.h"

#include <string.h>

#include "models/files.h"
#include "models/folder.h"

#define EXPORT_ADVICE "export the model with 'optimum-cli export onnx --model MODEL FOLDER'"

typedef struct architecture {
  const char *model_type;
  const char *base;  // what a checkpoint with a head puts before the other weights' names
  void (*write)(net *n);
  bool is_decoder;
} architecture;

static const architecture architectures[] = {
    {"bert", "bert.", architecture_bert},
    {"detr", "model.", architecture_detr},
    {"dinov2", "dinov2.", architecture_dinov2},
    {"distilbert", "distilbert.", architecture_distilbert},
    {"gpt2", "transformer.", architecture_gpt2, true},
    {"llama", "model.", architecture_llama, true},
    {"mpnet", "mpnet.", architecture_mpnet},
    {"qwen2", "model.", architecture_qwen2, true},
    {"qwen3", "model.", architecture_qwen3, true},
    {"resnet", "resnet.", architecture_resnet},
    {"roberta", "roberta.", architecture_roberta},
    {"vit", "vit.", architecture_vit},
    {"whisper", "model.", architecture_whisper},
    {"xlm-roberta", "roberta.", architecture_xlm_roberta},
};

static const architecture *find_architecture(const char *model_type) {
  for (int i = 0; model_type && i < MODELS_COUNT(architectures); i++) {
    if (!strcmp(architectures[i].model_type, model_type)) return &architectures[i];
  }
  return NULL;
}

bool models_has_architecture(const char *model_type) { return find_architecture(model_type); }

bool decoder_has_architecture(const char *model_type) {
  const architecture *found = find_architecture(model_type);
  return found && found->is_decoder;
}

static pipit_status refuse_type(const char *model_type) {
  if (model_type) {
    models_message_set("pipit does not build the model_type '%.200s'; it builds", model_type);
  } else {
    models_message_set("it names no model_type; pipit builds");
  }
  for (int i = 0; i < MODELS_COUNT(architectures); i++) {
    models_message_set("%s%s %s", pipit_last_error(), i ? "," : "", architectures[i].model_type);
  }
  return MODELS_FAIL(PIPIT_UNSUPPORTED, "%s. Any other needs ONNX: " EXPORT_ADVICE,
                     pipit_last_error());
}

// These change a model of any type. With auto_map, its real code is Python in its folder.
static pipit_status refuse_alterations(const json_t *config) {
  static const char *const keys[] = {"auto_map", "pruned_heads", "quantization_config"};
  for (int i = 0; i < MODELS_COUNT(keys); i++) {
    if (!json_object_size(json_object_get(config, keys[i]))) continue;
    return MODELS_FAIL(PIPIT_UNSUPPORTED, "pipit does not implement %s; " EXPORT_ADVICE, keys[i]);
  }
  return PIPIT_OK;
}

pipit_status architectures_build(const char *folder, const json_t *config,
                                 const decoder_options *options, decoder *built) {
  const char *model_type = json_string_value(json_object_get(config, "model_type"));
  const architecture *chosen = find_architecture(model_type);
  models_path path = models_path_join(folder, MODELS_CONFIG);
  if (!chosen) return models_status_in(path.text, refuse_type(model_type));
  MODELS_TRY(models_status_in(path.text, refuse_alterations(config)));
  MODELS_REQUIRE(!options || chosen->is_decoder,
                 "%s: a model of the type '%s' does not generate text from a prompt", path.text,
                 model_type);
  checkpoint *weights;
  MODELS_TRY(checkpoint_open(folder, &weights));
  net n = {config, weights, .options = options ? *options : (decoder_options){0}};
  MODELS_TRY(
      models_status_in(folder, net_complete(&n, chosen->write, chosen->base, &n.sizes.model)));
  *built = n.sizes;
  return PIPIT_OK;
}
