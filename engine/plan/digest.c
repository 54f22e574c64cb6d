// Naming constants by how they are computed, so that plans and runners share them.
#include <string.h>

#include "engine/plan/stages.h"

static uint64_t scramble(uint64_t word, uint64_t odd) {
  word = (word ^ word >> 32) * odd;
  word = (word ^ word >> 29) * odd;
  return word ^ word >> 32;
}

static void add_word(plan_digest *digest, uint64_t word) {
  digest->words[0] = scramble((digest->words[0] ^ word) + 1, 0x9e3779b97f4a7c15u);
  digest->words[1] = scramble(digest->words[1] + word + digest->words[0], 0xd1b54a32d192ed03u);
}

void plan_digest_add(plan_digest *digest, const void *data, size_t bytes) {
  add_word(digest, bytes);
  for (size_t at = 0; at < bytes; at += sizeof(uint64_t)) {
    uint64_t word = 0;
    memcpy(&word, (const char *)data + at, OP_MIN(sizeof word, bytes - at));
    add_word(digest, word);
  }
}

void plan_digest_step(plan *p, const plan_step *step) {
  const op_call *call = &step->call;
  int first_output = plan_first_output(step);
  plan_digest digest = {0};
  add_word(&digest, (uintptr_t)call->op);
  add_word(&digest, (uintptr_t)step->kernel);
  plan_digest_add(&digest, call->params, call->op->params_size);
  for (int i = 0; i < step->operand_count; i++) {
    const pipit_tensor *operand = &call->inputs[i];
    add_word(&digest, operand->type);
    if (!op_present(operand)) continue;
    plan_digest_add(&digest, operand->shape, (size_t)operand->rank * sizeof(int64_t));
    plan_digest_add(&digest, operand->strides, (size_t)operand->rank * sizeof(int64_t));
    add_word(&digest, step->places[i].offset);
    if (i >= first_output) continue;
    plan_digest_add(&digest, &p->buffers[step->places[i].buffer].digest, sizeof digest);
  }
  for (int i = first_output; i < first_output + call->output_count; i++) {
    plan_buffer *result = &p->buffers[step->places[i].buffer];
    add_word(&digest, result->bytes);
    plan_digest_add(&result->digest, &digest, sizeof digest);
  }
}
