// Making and closing encoders.
#include "engine/api.h"
#include "tools/text/encoder.h"

#define DEFAULT_MAX_LENGTH 512

static pipit_status read_inputs(encoder *e) {
  int count = pipit_model_input_count(e->model);
  for (int i = 0; i < count; i++) {
    const pipit_port *input = pipit_model_input(e->model, i);
    OP_TRY(tokens_check_input(input));
    e->rules.may_pad |= tokens_is_mask(input) && e->options.batch != 1;
    if (input->rank == 2 && input->shape[0] > 0) e->rules.fixed_rows = (size_t)input->shape[0];
    if (input->rank == 2 && input->shape[1] > 0) e->rules.fixed_length = (size_t)input->shape[1];
  }
  OP_SUPPORT(count >= 1 && count <= ENCODER_MOST_INPUTS,
             "the model has %d inputs, and a text fills from 1 to %d", count, ENCODER_MOST_INPUTS);
  return PIPIT_OK;
}

pipit_status encoder_open(encoder *e, const char *name, const pipit_task_options *options) {
  if (options) OP_TRY(API_READ(pipit_task_options, options, &e->options));
  if (e->options.runner) {
    OP_TRY(API_READ(pipit_runner_options, e->options.runner, &e->runner_options));
  }
  e->runner_options.size = sizeof e->runner_options;
  e->runner_options.output_memory = PIPIT_DEVICE;
  OP_TRY(pretrained_folder(name, &e->folder));

  pipit_model *loaded = NULL;
  if (!e->options.model) OP_TRY(pipit_model_load_pretrained(name, &loaded));
  e->model = loaded ? loaded : e->options.model;
  pipit_status status = pipit_runner_create(e->model, &e->runner_options, &e->runner);
  pipit_model_destroy(loaded);
  OP_TRY(status);
  OP_TRY(read_inputs(e));
  return pipit_tokenizer_load(e->folder.text, &e->tokenizer);
}

const pipit_port *encoder_find_output(const encoder *e, const char *name) {
  for (int i = 0; i < pipit_model_output_count(e->model); i++) {
    const pipit_port *output = pipit_model_output(e->model, i);
    if (!strcmp(output->name, name)) return output;
  }
  return NULL;
}

static size_t choose_max_length(const encoder *e, size_t wanted) {
  size_t length = wanted ? wanted : e->tokenizer->max_length;
  size_t limits[] = {e->tokenizer->position_count, e->rules.fixed_length};
  for (int i = 0; i < OP_COUNT(limits); i++) {
    if (limits[i] && (!length || limits[i] < length)) length = limits[i];
  }
  if (length) return length;
  api_notice(&e->runner_options,
             "the model's folder gives no longest text, so texts are cut to %d tokens",
             DEFAULT_MAX_LENGTH);
  return DEFAULT_MAX_LENGTH;
}

// The head follows the model on its stream, at full accuracy. On the CPU it is too small to share.
static pipit_status start_head(encoder *e, const pipit_model *model) {
  int card = pipit_runner_device_index(e->runner);
  pipit_runner_options options = e->runner_options;
  options.device = card < 0 ? PIPIT_DEVICE_CPU : PIPIT_DEVICE_CUDA;
  options.device_index = OP_MAX(card, 0);
  options.stream = pipit_runner_stream(e->runner);
  options.precision = PIPIT_PRECISION_FP32;
  options.threads = 1;
  options.output_memory = PIPIT_HOST;
  return pipit_runner_create(model, &options, &e->head_runner);
}

pipit_status encoder_start(encoder *e, head *h, size_t max_length) {
  pipit_model *model;
  OP_TRY(head_finish(h, &model));
  pipit_status status = start_head(e, model);
  pipit_model_destroy(model);
  OP_TRY(status);
  OP_TRY(op_threads_create(e->runner_options.threads, &e->threads));
  e->info.device_name = pipit_runner_device_name(e->runner);
  e->info.max_length = e->rules.max_length = choose_max_length(e, max_length);
  e->rules.gpu = pipit_runner_device_index(e->runner) >= 0;
  e->rules.threads = op_threads_count(e->threads);
  e->rules.most_texts = e->options.batch;
  return PIPIT_OK;
}

void encoder_close(encoder *e) {
  pipit_runner_destroy(e->head_runner);  // first, since the stream is the other's
  pipit_runner_destroy(e->runner);
  pipit_tensor_destroy(&e->sorted);
  op_threads_destroy(e->threads);
  window_free(&e->texts);
  pipit_tokenizer_destroy(e->tokenizer);
}
