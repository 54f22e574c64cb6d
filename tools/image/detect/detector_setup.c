// Making and destroying detectors.
#include <stdlib.h>

#include "engine/api.h"
#include "models/folder.h"
#include "models/name.h"
#include "tools/image/detect/detector.h"
#include "tools/image/detect/metadata.h"
#include "tools/image/folder.h"
#include "tools/image/preparer.h"

// What is needed only while a detector is made.
typedef struct setup {
  pipit_runner_options runner;
  models_path path;
  bool is_folder;
  pipit_model *loaded;
  json_t *remarks;
} setup;

static pipit_status read_options(pipit_detector *d, setup *s, const pipit_detector_options *given) {
  pipit_detector_options *o = &d->options;
  if (given) OP_TRY(API_READ(pipit_detector_options, given, o));
  if (o->runner) OP_TRY(API_READ(pipit_runner_options, o->runner, &s->runner));
  s->runner.size = sizeof s->runner;
  OP_REQUIRE((unsigned)o->head <= PIPIT_HEAD_BOXES, "%d is not a head", (int)o->head);
  OP_REQUIRE(o->min_score >= 0 && o->min_score <= 1 && o->iou >= 0 && o->iou <= 1,
             "min_score and iou must be from 0 to 1");
  OP_REQUIRE(o->label_count >= 0 && (o->labels || !o->label_count),
             "the options have a label_count of %d, and need that many labels", o->label_count);
  return PIPIT_OK;
}

static pipit_status find_model(pipit_detector *d, setup *s, const char *name) {
  d->model = d->options.model;
  if (name || !d->model) OP_TRY(models_locate(name, &s->path, &s->is_folder));
  if (d->model) return PIPIT_OK;
  OP_TRY((s->is_folder ? models_load_folder : pipit_model_load)(s->path.text, &s->loaded));
  d->model = s->loaded;
  return PIPIT_OK;
}

static pipit_status find_inputs(pipit_detector *d) {
  d->picture = head_picture_input(d->model, &d->layout);
  OP_REQUIRE(d->picture, "the model takes no picture, so it is no detector");
  for (int i = 0, count = 0; i < pipit_model_input_count(d->model); i++) {
    const pipit_port *input = pipit_model_input(d->model, i);
    if (input == d->picture) continue;
    OP_SUPPORT(!strcmp(input->name, "pixel_mask") || !strcmp(input->name, "orig_target_sizes"),
               "a detector has no value for the input '%s'; give it one with pipit run",
               input->name);
    d->side_ports[count++] = input;
  }
  return PIPIT_OK;
}

// The model's own names count even where the caller's replace them: they tell what its output
// holds.
static pipit_status read_own_labels(pipit_detector *d, const setup *s) {
  if (metadata_names(d->model, d->labels) != PIPIT_OK) {
    api_notice(&s->runner, "%s, so it is not used", pipit_last_error());
  }
  if (!s->is_folder || json_array_size(d->labels)) return PIPIT_OK;
  return image_folder_labels(s->path.text, d->labels);
}

static pipit_status take_given_labels(pipit_detector *d) {
  if (d->options.label_count) json_array_clear(d->labels);
  for (int i = 0; i < d->options.label_count; i++) {
    OP_REQUIRE(d->options.labels[i], "label %d is NULL", i);
    OP_TRY(image_labels_set(d->labels, (size_t)i, json_string_nocheck(d->options.labels[i])));
  }
  return PIPIT_OK;
}

static pipit_status choose_head(pipit_detector *d, const setup *s) {
  pipit_detector_options *o = &d->options;
  int named_classes = (int)json_array_size(d->labels);
  pipit_head guess = head_guess(d->model, named_classes);
  if (guess && o->head && guess != o->head) {
    api_notice(&s->runner, "warning: the model's head looks like %s, not %s", head_names[guess],
               head_names[o->head]);
  }
  OP_TRY(head_describe(d->model, o->head ? o->head : guess, named_classes, &d->head));
  if (o->min_score == 0) o->min_score = d->head.family.min_score;
  if (!o->max_detections) o->max_detections = d->head.family.max_detections;
  return PIPIT_OK;
}

static pipit_status choose_recipe(pipit_detector *d, const setup *s) {
  if (d->options.preparation) return image_recipe_of_options(d->options.preparation, &d->recipe);
  if (s->is_folder && models_has_file(s->path.text, IMAGE_PROCESSOR_CONFIG)) {
    OP_TRY(image_folder_recipe(s->path.text, &d->recipe, s->remarks));
    for (size_t i = 0; i < json_array_size(s->remarks); i++) {
      api_notice(&s->runner, "%s", json_string_value(json_array_get(s->remarks, i)));
    }
    // An export of one size cannot take the processor's, which varies with the picture.
    d->recipe.resize.yields |= d->recipe.resize.longest > 0;
    return PIPIT_OK;
  }
  image_recipe usual = d->head.family.recipe;
  if (d->layout.width || d->layout.height) usual.resize = (image_sizing){0};
  image_recipe_complete(&d->recipe, &usual);
  return PIPIT_OK;
}

static pipit_status open_detector(pipit_detector *d, setup *s, const char *name,
                                  const pipit_detector_options *options) {
  if (!d->labels || !s->remarks) return OP_NO_MEMORY();
  OP_TRY(read_options(d, s, options));
  OP_TRY(find_model(d, s, name));
  OP_TRY(find_inputs(d));
  OP_TRY(read_own_labels(d, s));
  OP_TRY(choose_head(d, s));
  OP_TRY(take_given_labels(d));
  OP_TRY(choose_recipe(d, s));
  s->runner.output_memory = d->head.form == FORM_ANCHORS ? PIPIT_DEVICE : PIPIT_HOST;
  OP_TRY(pipit_runner_create(d->model, &s->runner, &d->runner));
  return preparer_create(d->runner, &d->layout, &d->recipe, &d->preparer);
}

pipit_status detector_create(const char *name, const pipit_detector_options *options,
                             const image_recipe *recipe, pipit_detector **detector) {
  OP_REQUIRE(detector, "pipit_detector_create needs a place for the detector");
  pipit_detector *d = *detector = calloc(1, sizeof *d);
  if (!d) return OP_NO_MEMORY();
  d->recipe = *recipe;
  d->labels = json_array();
  setup s = {.remarks = json_array()};
  pipit_status status = open_detector(d, &s, name, options);
  pipit_model_destroy(s.loaded);
  json_decref(s.remarks);
  if (status != PIPIT_OK) {
    pipit_detector_destroy(d);
    *detector = NULL;
  }
  return status;
}

pipit_status pipit_detector_create(const char *name, const pipit_detector_options *options,
                                   pipit_detector **detector) {
  return detector_create(name, options, &(image_recipe){0}, detector);
}

void pipit_detector_destroy(pipit_detector *detector) {
  if (!detector) return;
  pipit_preparer_destroy(detector->preparer);
  pipit_runner_destroy(detector->runner);
  pipit_tensor_destroy(&detector->input_buffer);
  for (int i = 0; i < MOST_SIDE_INPUTS; i++) pipit_tensor_destroy(&detector->side_inputs[i]);
  pipit_tensor_destroy(&detector->found.buffer);
  pipit_tensor_destroy(&detector->detections);
  json_decref(detector->labels);
  free(detector);
}

const pipit_runner *pipit_detector_runner(const pipit_detector *detector) {
  return detector ? detector->runner : NULL;
}
