// pipit embed: a vector for each text, or the texts that are nearest to a query.
#include <math.h>

#include "engine/timing.h"
#include "tools/cli/commands.h"
#include "tools/cli/matches.h"
#include "tools/cli/npy.h"
#include "tools/cli/scores.h"
#include "tools/cli/sources.h"
#include "tools/cli/texts.h"

typedef struct embedding {
  const options *given;
  pipit_embedder *embedder;
  text_reader reader;
  npy_matrix output;
  pipit_tensor query;
  matches nearest;
  int64_t dimension;
} embedding;

static void print_vector(const float *vector, size_t dimension, bool json) {
  print_row_start();
  if (json) putchar('[');
  for (size_t i = 0; i < dimension; i++) {
    if (i) fputs(json ? ", " : " ", stdout);
    if (isfinite(vector[i]) || !json) {
      printf("%.9g", vector[i]);
    } else {
      json_t *name = json_double(vector[i]);
      json_dumpf(name, stdout, JSON_ENCODE_ANY);
      json_decref(name);
    }
  }
  putchar(json ? ']' : '\n');
}

static bool prints_vectors(const options *given) {
  return !given->query && (given->json || !given->output);
}

// A blank line is spacing, yet its vector can be nearer to a query than most texts' are.
static bool is_blank(pipit_text line) {
  for (size_t i = 0; i < line.length; i++) {
    if (line.data[i] != ' ' && line.data[i] != '\t') return false;
  }
  return true;
}

static pipit_status embed_chunk(const text_reader *chunk, void *context) {
  embedding *work = context;
  const options *given = work->given;
  pipit_embed_options how = {sizeof how, given->query ? PIPIT_TEXT_DOCUMENT : PIPIT_TEXT_PLAIN,
                             given->prompt};
  pipit_tensor vectors;
  OP_TRY(pipit_embedder_run(work->embedder, chunk->texts, chunk->count, &how, &vectors));
  size_t dimension = work->dimension = vectors.shape[1];
  for (size_t i = 0; i < chunk->count; i++) {
    const float *vector = (const float *)vectors.data + i * dimension;
    if (prints_vectors(given)) print_vector(vector, dimension, given->json);
    if (!given->query || (given->lines && is_blank(chunk->texts[i]))) continue;
    float score = pipit_embedder_similarity(work->embedder, work->query.data, vector, dimension);
    matches_offer(&work->nearest, chunk->first + i, chunk->texts[i], score);
  }
  pipit_status status = given->output ? npy_append_rows(&work->output, &vectors) : PIPIT_OK;
  pipit_tensor_destroy(&vectors);
  return status;
}

static pipit_status embed_query(embedding *work, size_t *cut) {
  pipit_text query = pipit_text_of(work->given->query);
  OP_TRY(text_check(query, "--query"));
  pipit_embed_options how = {sizeof how, PIPIT_TEXT_QUERY};
  OP_TRY(pipit_embedder_run(work->embedder, &query, 1, &how, &work->query));
  const pipit_task_info *info = pipit_embedder_info(work->embedder);
  *cut = info->truncated;
  if (*cut) notice("the query was cut to the model's %zu tokens", info->max_length);
  return PIPIT_OK;
}

static pipit_status embed_all(embedding *work, job *task, json_t *report) {
  const options *given = work->given;
  if (given->prompt) OP_TRY(text_check(pipit_text_of(given->prompt), "--prompt"));
  if (given->output) {
    task->sources = sources_find(given, task->model_path);
    OP_TRY(sources_protect(task->sources, "--output", given->output));
    OP_TRY(new_file_start(given->output, &work->output.file));
  }
  OP_TRY(job_start(task, PIPIT_HOST, report));
  pipit_runner_options runner;
  pipit_task_options settings = texts_task_options(task, &work->reader, &runner);
  OP_TRY(pipit_embedder_create(task->model_path, &settings, &work->embedder));

  double start = clock_ms();
  size_t cut_queries = 0;
  if (given->query) OP_TRY(embed_query(work, &cut_queries));
  if (prints_vectors(given)) print_rows_start("embeddings");
  OP_TRY(texts_read(&work->reader, given, embed_chunk, work));
  size_t count = work->reader.first;
  if (count == 0) OP_TRY(embed_chunk(&work->reader, work));  // for the width of no rows
  double run_ms = clock_ms() - start;

  if (given->query) matches_report(&work->nearest, report);
  const pipit_task_info *info = pipit_embedder_info(work->embedder);
  texts_report_cuts(info->truncated - cut_queries, count, info->max_length, report);
  json_object_update_new(
      report, json_pack("{sI sf}", "dimension", (json_int_t)work->dimension, "run_ms", run_ms));
  notice("embedded %zu text%s on %s in %.2f ms, planning included", count, plural(count),
         info->device_name, run_ms);
  return PIPIT_OK;
}

static pipit_status embed_job(job *task, json_t *report) {
  const options *given = task->given;
  embedding work = {given, .nearest = {given->top ? given->top : DEFAULT_TOP}};
  pipit_status status = new_file_finish(&work.output.file, embed_all(&work, task, report));
  if (status == PIPIT_OK && given->output) {
    notice("wrote float32 %lldx%lld to %s", (long long)work.output.rows, (long long)work.dimension,
           given->output);
    json_object_set_new(report, "output", json_text(given->output));
  }
  pipit_tensor_destroy(&work.query);
  pipit_embedder_destroy(work.embedder);
  matches_free(&work.nearest);
  return status;
}

pipit_status command_embed(const options *given, json_t *report) {
  return texts_job_do(given, HUB_EMBEDDER, report, embed_job);
}
