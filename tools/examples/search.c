// Semantic search: prints the text whose meaning is nearest to a query.
#include <pipit_tasks.h>

#include "check.h"

int main(int argc, char **argv) {
  require(argc > 3, "usage: search MODEL QUERY TEXT...");
  size_t count = (size_t)argc - 3;
  pipit_text query = pipit_text_of(argv[2]);
  pipit_text *texts = (pipit_text *)calloc(count, sizeof *texts);
  require(texts != NULL, "out of memory");
  for (size_t i = 0; i < count; i++) texts[i] = pipit_text_of(argv[3 + i]);

  pipit_embedder *embedder;
  pipit_embed_options as_query = {sizeof as_query, PIPIT_TEXT_QUERY, NULL};
  pipit_embed_options as_documents = {sizeof as_documents, PIPIT_TEXT_DOCUMENT, NULL};
  pipit_tensor wanted, vectors;
  check(pipit_embedder_create(argv[1], NULL, &embedder));
  check(pipit_embedder_run(embedder, &query, 1, &as_query, &wanted));
  check(pipit_embedder_run(embedder, texts, count, &as_documents, &vectors));

  size_t dimension = (size_t)vectors.shape[1], best = 0;
  float best_score = 0;
  for (size_t i = 0; i < count; i++) {
    const float *vector = (const float *)vectors.data + i * dimension;
    float score =
        pipit_embedder_similarity(embedder, (const float *)wanted.data, vector, dimension);
    if (i > 0 && score <= best_score) continue;
    best = i;
    best_score = score;
  }
  printf("%.4f %s\n", best_score, argv[3 + best]);

  pipit_tensor_destroy(&vectors);
  pipit_tensor_destroy(&wanted);
  pipit_embedder_destroy(embedder);
  free(texts);
  return 0;
}
