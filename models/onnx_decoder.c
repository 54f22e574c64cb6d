#include "models/onnx_decoder.h"

#include <string.h>

#include "models/files.h"
#include "models/folder.h"
#include "models/rotary.h"

#define PAST_PREFIX "past_key_values."

typedef struct onnx_net {
  net n;  // first, so that the architecture finds the rest
  const char *path;
  const pipit_model *ports;  // the file as it is
  const json_t *genai;       // the "model" of genai_config.json, or NULL
} onnx_net;

static const pipit_port *find_port(const pipit_model *model,
                                   const pipit_port *(*port_at)(const pipit_model *, int),
                                   const char *prefix) {
  const pipit_port *port = NULL;
  for (int i = 0; (port = port_at(model, i)) && strncmp(port->name, prefix, strlen(prefix));) i++;
  return port;
}

// A size that a port declares, or else that `genai` gives under `key`, or else `configured`.
static int64_t size_of(net *n, int64_t declared, const json_t *genai, const char *key,
                       int64_t configured) {
  double given = json_number_value(json_object_get(genai, key));
  int64_t size = declared > 0                     ? declared
                 : given >= 1 && given <= 1 << 24 ? (int64_t)given
                                                  : configured;
  if (size > 0) return size;
  NET_FAIL(n, PIPIT_INVALID, "neither the file nor a config beside it gives the model's %s", key);
  return 1;
}

static void add_cache(const onnx_net *o, net *n, const pipit_port *past) {
  if (past->rank != 4) {
    NET_FAIL(n, PIPIT_UNSUPPORTED, "the input '%s' does not have 4 axes", past->name);
  }
  const json_t *layers = json_object_get(o->genai, "decoder");
  int64_t heads = config_size(n, "num_attention_heads", 0);
  int64_t head_size =
      config_size(n, "head_dim", heads ? config_size(n, "hidden_size", 0) / heads : 0);
  head_size = size_of(n, past->shape[3], layers, "head_size", head_size);
  heads = size_of(n, past->shape[1], layers, "num_key_value_heads",
                  config_size(n, "num_key_value_heads", heads));
  net_state(n, past->name, past->type, NET_LIST(1, heads, n->sizes.context, head_size));
}

static void add_input(net *n, const pipit_port *port, net_value value) {
  net_name(n, port->name, NET_WITH(n, "Cast", ATTRIBUTES(INTS("to", port->type)), value));
}

static void write_decoder(net *n) {
  const onnx_net *o = (const onnx_net *)n;
  const pipit_port *port = find_port(o->ports, pipit_model_output, "logits");
  if (!port || port->rank != 3 || !find_port(o->ports, pipit_model_input, "input_ids") ||
      !find_port(o->ports, pipit_model_input, PAST_PREFIX)) {
    NET_FAIL(n, PIPIT_INVALID,
             "the model does not generate text: a decoder takes input_ids and past_key_values, and "
             "gives logits");
    return;
  }
  if (n->options.weights) {
    NET_FAIL(
        n, PIPIT_UNSUPPORTED,
        "pipit quantises only safetensors; use those, or an ONNX file that is quantised already");
  }
  int64_t vocabulary =
      size_of(n, port->shape[2], o->genai, "vocab_size", config_size(n, "vocab_size", 0));
  int64_t unstated = n->options.context > 0 ? n->options.context : DECODER_USUAL_CONTEXT;
  decoding d = decoding_begin(
      n, vocabulary,
      size_of(n, 0, o->genai, "context_length", rotary_longest_context(n, unstated)));
  for (int i = 0; (port = pipit_model_input(o->ports, i)); i++) {
    if (!strncmp(port->name, PAST_PREFIX, strlen(PAST_PREFIX))) {
      add_cache(o, n, port);
    } else if (!strcmp(port->name, "input_ids")) {
      add_input(n, port, d.ids);
    } else if (!strcmp(port->name, "position_ids")) {
      add_input(n, port, decoding_positions(n, &d));
    } else if (!strcmp(port->name, "num_logits_to_keep")) {
      add_input(n, port, net_int(n, 0));  // which keeps all
    } else if (strcmp(port->name, "attention_mask")) {
      NET_FAIL(n, PIPIT_UNSUPPORTED, "pipit cannot give a decoder the input '%s'", port->name);
    }
  }
  net_value logits = "onnx/logits";
  if (net_ok(n)) n->status = pipit_builder_add_decoder(n->builder, o->path, d.position, logits);
  decoding_finish(n, &d, net_to_float(n, decoding_wanted(n, &d, logits)));
}

pipit_status onnx_decoder_load(const char *path, const char *folder, const decoder_options *options,
                               decoder *loaded) {
  pipit_model *ports = NULL;
  json_t *config = NULL, *genai = NULL;
  pipit_status status = pipit_model_load(path, &ports);
  if (status == PIPIT_OK) status = models_json_read(folder, MODELS_CONFIG, &config);
  if (status == PIPIT_OK) status = models_json_read(folder, "genai_config.json", &genai);
  onnx_net o = {{config, .options = *options}, path, ports, json_object_get(genai, "model")};
  if (status == PIPIT_OK) {
    status = models_status_in(path, net_complete(&o.n, write_decoder, "", &o.n.sizes.model));
  }
  if (status == PIPIT_OK) *loaded = o.n.sizes;
  json_decref(genai);
  json_decref(config);
  pipit_model_destroy(ports);
  return status;
}
