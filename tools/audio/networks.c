#include "tools/audio/networks.h"

#include "ops/core/status.h"

static pipit_status create_for(const pipit_port *port, int card, pipit_tensor *tensor) {
  return pipit_tensor_create(port->type, port->rank, port->shape,
                             card < 0 ? PIPIT_HOST : PIPIT_PINNED, card < 0 ? 0 : card, tensor);
}

pipit_status networks_open(networks *n, const whisper *models, const pipit_runner_options *given) {
  pipit_runner_options options = *given;
  options.output_memory = PIPIT_DEVICE;
  OP_TRY(pipit_runner_create(models->encoder, &options, &n->encoder));
  n->encoder_model = models->encoder;
  int card = pipit_runner_device_index(n->encoder);
  options.device = card < 0 ? PIPIT_DEVICE_CPU : PIPIT_DEVICE_CUDA;
  options.stream = pipit_runner_stream(n->encoder);
  OP_TRY(pipit_runner_create(models->decoder, &options, &n->decoder));
  options.precision = PIPIT_PRECISION_FP32;
  OP_TRY(pipit_runner_create(models->features, &options, &n->features));

  n->frames = pipit_model_output(models->features, 0)->shape[1];
  OP_TRY(create_for(pipit_model_input(models->features, 0), card, &n->samples));
  OP_TRY(create_for(pipit_model_output(models->decoder, 0), card, &n->logits));
  OP_TRY(pipit_runner_set_input(n->features, "samples", &n->samples));
  return pipit_runner_set_output(n->decoder, "logits", &n->logits);
}

void networks_close(networks *n) {
  pipit_runner_destroy(n->features);
  pipit_runner_destroy(n->decoder);
  pipit_runner_destroy(n->encoder);  // last, since the stream is its own
  pipit_tensor_destroy(&n->samples);
  pipit_tensor_destroy(&n->logits);
}

pipit_status networks_hear(networks *n, whisper_limits *limits) {
  pipit_tensor given = {limits, PIPIT_FLOAT32, .rank = 1, .shape = {2}};
  pipit_tensor peak = {&limits->peak, PIPIT_FLOAT32, .rank = 3, .shape = {1, 1, 1}}, computed;
  OP_TRY(pipit_runner_set_input(n->features, "limits", &given));
  OP_TRY(pipit_runner_run(n->features));
  OP_TRY(pipit_runner_get_output(n->features, "peak", &computed));
  return pipit_tensor_copy(&peak, &computed);
}

pipit_status networks_encode(networks *n) {
  pipit_tensor tensor;
  OP_TRY(pipit_runner_peek_output(n->features, "input_features", &tensor));
  OP_TRY(pipit_runner_set_input(n->encoder, "input_features", &tensor));
  OP_TRY(pipit_runner_run(n->encoder));
  for (int i = 0; i < pipit_model_output_count(n->encoder_model); i++) {
    const char *name = pipit_model_output(n->encoder_model, i)->name;
    OP_TRY(pipit_runner_peek_output(n->encoder, name, &tensor));
    OP_TRY(pipit_runner_set_state(n->decoder, name, &tensor));
  }
  return PIPIT_OK;
}

pipit_status networks_step(networks *n, whisper_token token) {
  pipit_tensor given = {&token, PIPIT_INT32, .rank = 1, .shape = {2}};
  OP_TRY(pipit_runner_set_input(n->decoder, "token", &given));
  OP_TRY(pipit_runner_run(n->decoder));
  return pipit_runner_wait(n->decoder);
}
