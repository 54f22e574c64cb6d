// Runs windows of texts, batch by batch. On a GPU the batches are only queued, and the host waits
// once for each window.
#include "tools/text/encoder.h"

#include <stdio.h>

// A batch's inputs. A run has read them when it returns.
typedef struct batch {
  const pipit_tokens *texts;
  batch_shape shape;
  size_t skipped;
  pipit_tensor inputs[ENCODER_MOST_INPUTS], weights[POOLING_COUNT];
} batch;

static pipit_status check_output(const encoder *e, const batch *b, const pipit_tensor *output) {
  bool has_rows = output->rank == (e->mode_count ? 3 : 2) &&
                  output->shape[0] == (int64_t)b->shape.rows && pipit_tensor_count(output) > 0;
  OP_SUPPORT(has_rows && (!e->mode_count || output->shape[1] == (int64_t)b->shape.length),
             "the output '%s' is %s for an input of %zux%zu, so it has no one row for each %s",
             e->output, op_shape_text(output).text, b->shape.rows, b->shape.length,
             e->mode_count ? "token" : "text");
  return PIPIT_OK;
}

static pipit_status run_model(encoder *e, batch *b) {
  batch_shape shape = b->shape;
  for (int i = 0; i < pipit_model_input_count(e->model); i++) {
    const pipit_port *input = pipit_model_input(e->model, i);
    OP_TRY(tokens_make_input(e->tokenizer, input, b->texts, shape.count, shape.rows, shape.length,
                             &b->inputs[i]));
    OP_TRY(pipit_runner_set_input(e->runner, input->name, &b->inputs[i]));
  }
  OP_TRY(pipit_runner_run(e->runner));
  pipit_tensor output;
  OP_TRY(pipit_runner_peek_output(e->runner, e->output, &output));
  OP_TRY(check_output(e, b, &output));
  return pipit_runner_set_input(e->head_runner, HEAD_INPUT, &output);
}

static pipit_status set_weights(encoder *e, batch *b) {
  batch_shape shape = b->shape;
  for (int i = 0; i < e->mode_count; i++) {
    int64_t sizes[] = {(int64_t)shape.rows, (int64_t)shape.length, 1};
    OP_TRY(pipit_tensor_create(PIPIT_FLOAT32, 3, sizes, PIPIT_HOST, 0, &b->weights[i]));
    for (size_t row = 0; row < shape.rows; row++) {
      size_t end = b->texts[OP_MIN(row, shape.count - 1)].count;
      float *weights = (float *)b->weights[i].data + row * shape.length;
      pooling_fill(e->modes[i], b->skipped, end, shape.length, weights);
    }
    OP_TRY(pipit_runner_set_input(e->head_runner, pooling_names[e->modes[i]], &b->weights[i]));
  }
  return PIPIT_OK;
}

// Few models declare how wide their rows are, so the first batch shows it.
static pipit_status learn_width(encoder *e) {
  pipit_tensor rows;
  OP_TRY(pipit_runner_run(e->head_runner));
  OP_TRY(pipit_runner_get_output(e->head_runner, HEAD_OUTPUT, &rows));
  e->width = rows.shape[1];
  return PIPIT_OK;
}

// The rows that the window's batches write, with those that pad the last ones.
static size_t window_rows(const encoder *e) {
  size_t rows = 0;
  for (size_t first = 0; first < e->texts.count;) {
    batch_shape shape = batch_next(&e->rules, e->texts.texts + first, e->texts.count - first);
    rows = OP_MAX(rows, first + shape.rows);
    first += shape.count;
  }
  return rows;
}

static pipit_status reserve_sorted(encoder *e) {
  int64_t shape[] = {(int64_t)window_rows(e), e->width};
  if (e->sorted.data && e->sorted.shape[0] >= shape[0]) return PIPIT_OK;
  pipit_tensor_destroy(&e->sorted);
  int card = pipit_runner_device_index(e->runner);
  return pipit_tensor_create(PIPIT_FLOAT32, 2, shape, card < 0 ? PIPIT_HOST : PIPIT_PINNED,
                             OP_MAX(card, 0), &e->sorted);
}

static pipit_status run_batch(encoder *e, batch *b, size_t first) {
  OP_TRY(run_model(e, b));
  OP_TRY(set_weights(e, b));
  if (!e->width) OP_TRY(learn_width(e));
  if (first == 0) OP_TRY(reserve_sorted(e));
  // Rows of padding spill into the next batch's place, which that batch writes afterwards.
  pipit_tensor place = e->sorted;
  place.data = (float *)place.data + (int64_t)first * e->width;
  place.shape[0] = (int64_t)b->shape.rows;
  OP_TRY(pipit_runner_set_output(e->head_runner, HEAD_OUTPUT, &place));
  return pipit_runner_run(e->head_runner);
}

static pipit_status queue_batches(encoder *e, size_t skipped, size_t done, bool reports) {
  const window *w = &e->texts;
  for (size_t first = 0; first < w->count;) {
    batch b = {w->texts + first, batch_next(&e->rules, w->texts + first, w->count - first),
               skipped};
    pipit_status status = run_batch(e, &b, first);
    for (int i = 0; i < ENCODER_MOST_INPUTS; i++) pipit_tensor_destroy(&b.inputs[i]);
    for (int i = 0; i < POOLING_COUNT; i++) pipit_tensor_destroy(&b.weights[i]);
    OP_TRY(status);
    first += b.shape.count;
    if (reports) status = e->options.progress(e->options.progress_context, done + first);
    if (status != PIPIT_OK) return OP_FAIL(status, "the progress function ended the call");
  }
  return PIPIT_OK;
}

static pipit_status run_window(encoder *e, size_t skipped, size_t done, bool reports) {
  pipit_status status = queue_batches(e, skipped, done, reports);
  // Even after a failure, no work may stay queued that writes the sorted rows.
  char cause[OP_MESSAGE_SIZE];
  snprintf(cause, sizeof cause, "%s", pipit_last_error());
  pipit_status head_status = pipit_runner_wait(e->head_runner);
  pipit_status model_status = pipit_runner_wait(e->runner);
  if (status != PIPIT_OK) return OP_FAIL(status, "%s", cause);
  return model_status != PIPIT_OK ? model_status : head_status;
}

typedef struct unsorting {
  const encoder *from;
  float *rows;
} unsorting;

static void unsort_rows(const void *job, int64_t first, int64_t end) {
  const unsorting *u = job;
  size_t width = (size_t)u->from->width;
  for (size_t i = (size_t)first; i < (size_t)end; i++) {
    memcpy(u->rows + u->from->texts.indices[i] * width,
           (const float *)u->from->sorted.data + i * width, width * sizeof(float));
  }
}

static pipit_status create_rows(const encoder *e, size_t count, pipit_tensor *rows) {
  int64_t shape[] = {(int64_t)count, e->width};
  return pipit_tensor_create(PIPIT_FLOAT32, 2, shape, PIPIT_HOST, 0, rows);
}

static pipit_status run_windows(encoder *e, const text_source *source, size_t skipped,
                                pipit_tensor *rows) {
  window *w = &e->texts;
  for (size_t first = 0; first < source->count; first += w->count) {
    OP_TRY(window_fill(w, e->tokenizer, e->info.max_length, source, first, e->threads));
    OP_TRY(run_window(e, skipped, first, e->options.progress));
    if (first == 0) OP_TRY(create_rows(e, source->count, rows));
    op_parallel(e->threads, (int64_t)w->count, 2 * e->width, unsort_rows,
                &(unsorting){e, rows->data});
    for (size_t i = 0; i < w->count; i++) e->info.truncated += w->texts[i].truncated != 0;
  }
  return PIPIT_OK;
}

// Even no rows have a width, which an empty text shows.
static pipit_status run_nothing(encoder *e, pipit_tensor *rows) {
  if (!e->width) {
    text_source empty = {&(pipit_text){"", 0}, .count = 1};
    OP_TRY(window_fill(&e->texts, e->tokenizer, e->info.max_length, &empty, 0, NULL));
    OP_TRY(run_window(e, 0, 0, false));
  }
  return create_rows(e, 0, rows);
}

pipit_status encoder_run(encoder *e, const text_source *source, size_t skipped,
                         pipit_tensor *rows) {
  OP_REQUIRE(source->texts || !source->count, "the %zu texts are NULL", source->count);
  pipit_status status =
      source->count ? run_windows(e, source, skipped, rows) : run_nothing(e, rows);
  if (status != PIPIT_OK) pipit_tensor_destroy(rows);
  return status;
}
