#include "models/decoding.h"

#include <inttypes.h>

enum { POSITION, COUNT, TOKEN, CURSOR_LENGTH };

decoding decoding_begin(net *n, int64_t vocabulary, int64_t longest_context) {
  int64_t context = n->options.context;
  if (context < 0 || context > longest_context) {
    NET_FAIL(n, PIPIT_INVALID,
             "the context is %" PRId64 " tokens, and the model allows from 1 to %" PRId64, context,
             longest_context);
  }
  if (context == 0 || !net_ok(n)) {
    context = longest_context < DECODER_USUAL_CONTEXT ? longest_context : DECODER_USUAL_CONTEXT;
  }
  n->sizes = (decoder){NULL, vocabulary, context, longest_context};
  // Rounded inputs add little to the error of four bits, but would triple that of eight.
  n->exact_inputs = n->options.weights == DECODER_INT8;
  net_value given = net_input(n, DECODING_INPUT, PIPIT_INT32, NET_LIST(1, NET_LENGTH));
  net_value cursor = net_state(n, DECODING_CURSOR, PIPIT_INT32, NET_LIST(CURSOR_LENGTH));
  net_value chosen =
      NET(n, "Reshape", net_slice(n, cursor, 0, TOKEN, TOKEN + 1), NET_INTS(n, 1, 1));
  return (decoding){NET(n, "pipit.UnlessEmpty", given, chosen),
                    net_slice(n, cursor, 0, POSITION, POSITION + 1),
                    net_slice(n, cursor, 0, COUNT, COUNT + 1)};
}

net_value decoding_positions(net *n, const decoding *d) {
  return NET(n, "pipit.Positions", d->ids, d->position, net_int(n, n->sizes.context));
}

static net_value or_absent(net_value value) { return value ? value : ""; }

net_value decoding_attend(net *n, const decoding *d, const decoding_attention *a, net_value query,
                          net_value key, net_value value) {
  n->module = net_text(n, "%sattention", n->scope);
  net_value cache[2], by_head = NET_INTS(n, 0, 0, -1, a->head_size);
  for (int i = 0; i < 2; i++) {
    cache[i] = net_state(n, net_text(n, "%s.%s", n->module, i ? "values" : "keys"), PIPIT_FLOAT32,
                         NET_LIST(1, a->key_heads, n->sizes.context, a->head_size));
  }
  net_value mixed = NET_WITH(
      n, "pipit.CachedAttention",
      ATTRIBUTES(FLOAT("scale", a->scale), INTS("window", a->window), FLOAT("epsilon", a->epsilon)),
      NET(n, "Reshape", query, by_head), cache[0], cache[1], NET(n, "Reshape", key, by_head),
      NET(n, "Reshape", value, by_head), d->position, or_absent(d->cosines), or_absent(d->sines),
      or_absent(a->query_norm), or_absent(a->key_norm));
  return NET(n, "Reshape", mixed, NET_INTS(n, 0, 0, a->heads * a->head_size));
}

net_value decoding_wanted(net *n, const decoding *d, net_value x) {
  return n->options.all_logits ? x : NET(n, "pipit.LastToken", x, d->count);
}

net_value decoding_head(net *n, net_value x, net_value embeddings, int64_t width,
                        bool usually_tied) {
  config_head_of(n, HEAD_NEXT_TOKEN);
  net_enter_head(n);
  n->module = "lm_head";
  net_value weights =
      config_flag(n, "tie_word_embeddings", usually_tied)
          ? embeddings
          : net_stored_weight(n, "lm_head.weight", NET_LIST(n->sizes.vocabulary, width));
  // Four bits cost the head far more accuracy than any other layer.
  return block_product(n, x, weights, n->options.weights ? DECODER_INT8 : DECODER_AS_STORED);
}

void decoding_finish(net *n, const decoding *d, net_value logits) {
  n->module = "choice";
  net_value token =
      NET(n, "pipit.NextToken", NET(n, "pipit.LastToken", logits, d->count), DECODING_CURSOR,
          net_state(n, DECODING_HISTORY, PIPIT_INT32, NET_LIST(n->sizes.context)),
          net_state(n, DECODING_SAMPLING, PIPIT_FLOAT64, NET_LIST(4)),
          net_state(n, DECODING_SEED, PIPIT_UINT64, NET_LIST(1)));
  net_typed_output(n, DECODING_TOKEN, token, PIPIT_INT32, NET_LIST(1));
  net_output(n, DECODING_LOGITS, logits,
             NET_LIST(1, n->options.all_logits ? NET_DYNAMIC : 1, n->sizes.vocabulary));
}
