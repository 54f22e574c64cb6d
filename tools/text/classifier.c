// pipit_classifier: an encoder whose rows are the model's logits.
#include <stdio.h>
#include <stdlib.h>

#include "models/folder.h"
#include "tools/text/encoder.h"

struct pipit_classifier {
  encoder texts;
  json_t *config;
};

static pipit_status open_classifier(pipit_classifier *c, const char *name,
                                    const pipit_task_options *options) {
  encoder *e = &c->texts;
  OP_TRY(encoder_open(e, name, options));
  OP_TRY(models_json_read(e->folder.text, MODELS_CONFIG, &c->config));
  const pipit_port *logits = encoder_find_output(e, "logits");
  if (!logits && pipit_model_output_count(e->model) == 1) logits = pipit_model_output(e->model, 0);
  OP_SUPPORT(logits, "the model has no output 'logits', so it is no classifier");
  OP_SUPPORT(logits->rank < 0 || logits->rank == 2,
             "the output '%s' has %d axes, so it does not score the classes of a whole text",
             logits->name, logits->rank);
  e->output = logits->name;
  head h = head_start();
  return encoder_start(e, &h, 0);
}

pipit_status pipit_classifier_create(const char *name, const pipit_task_options *options,
                                     pipit_classifier **classifier) {
  OP_REQUIRE(classifier, "pipit_classifier_create needs a place for the classifier");
  *classifier = calloc(1, sizeof **classifier);
  if (!*classifier) return OP_NO_MEMORY();
  pipit_status status = open_classifier(*classifier, name, options);
  if (status != PIPIT_OK) {
    pipit_classifier_destroy(*classifier);
    *classifier = NULL;
  }
  return status;
}

void pipit_classifier_destroy(pipit_classifier *classifier) {
  if (!classifier) return;
  encoder_close(&classifier->texts);
  json_decref(classifier->config);
  free(classifier);
}

const pipit_task_info *pipit_classifier_info(const pipit_classifier *classifier) {
  return classifier ? &classifier->texts.info : NULL;
}

const char *pipit_classifier_label(const pipit_classifier *classifier, int index) {
  if (!classifier) return NULL;
  char key[16];
  snprintf(key, sizeof key, "%d", index);
  return json_string_value(json_object_get(json_object_get(classifier->config, "id2label"), key));
}

pipit_status pipit_classifier_run(pipit_classifier *classifier, const pipit_text *texts,
                                  const pipit_text *pairs, size_t count, pipit_tensor *logits) {
  if (logits) *logits = (pipit_tensor){0};
  OP_REQUIRE(classifier && logits, "classifying needs a classifier and a place for the logits");
  return encoder_run(&classifier->texts, &(text_source){texts, pairs, count}, 0, logits);
}
