// The attributes that each operator may have. Any other is refused, since it might change the
// result. tests/onnx/attributes_test.py holds this table to ONNX's schemas.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "engine/graph/builder.h"

enum { KIND_COUNT = PIPIT_ATTRIBUTE_TENSOR + 1 };

// Every string is a list of names, each followed by a space. `name[]` may hold several values.
typedef struct attribute_row {
  const char *ops;
  const char *names[KIND_COUNT];
} attribute_row;

#define INTS [PIPIT_ATTRIBUTE_INTS] =
#define FLOATS [PIPIT_ATTRIBUTE_FLOATS] =
#define STRINGS [PIPIT_ATTRIBUTE_STRINGS] =
#define CONVOLUTIONS "Conv ConvInteger ConvTranspose QLinearConv com.microsoft.FusedConv "
#define POOLS "AveragePool LpPool MaxPool "
#define RANDOMS "RandomNormal RandomNormalLike RandomUniform RandomUniformLike "

// An operator has the attributes of all its rows, from any opset: upgrade.c refuses the ones that
// a later opset would ignore.
static const attribute_row rows[] = {
    {"Add And Div Equal Greater Less Mul Or Pow Sub Xor ", {INTS "axis broadcast "}},
    {"AffineGrid ", {INTS "align_corners "}},
    {"ArgMax ArgMin ", {INTS "axis keepdims select_last_index "}},
    {"Attention ",
     {INTS "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode "
           "right_window_size softmax_precision ",
      FLOATS "scale softcap "}},
    {"AveragePool ", {INTS "count_include_pad "}},
    {"BatchNormalization ", {INTS "is_test spatial training_mode ", FLOATS "epsilon momentum "}},
    {RANDOMS "Bernoulli Multinomial ", {INTS "dtype ", FLOATS "seed "}},
    {"BitCast ", {INTS "to "}},
    {"BitShift ", {STRINGS "direction "}},
    {"BlackmanWindow HammingWindow HannWindow ", {INTS "output_datatype periodic "}},
    {"Cast ", {INTS "to "}},
    {"Cast CastLike ", {INTS "saturate ", STRINGS "round_mode "}},
    {"CausalConvWithState ", {INTS "dilation ", STRINGS "activation "}},
    {"Celu Elu LeakyRelu Swish ThresholdedRelu com.microsoft.QuickGelu ", {FLOATS "alpha "}},
    {"CenterCropPad ", {INTS "axes[] "}},
    {"Clip ", {FLOATS "max min "}},
    {"Col2Im DeformConv ", {INTS "dilations[] pads[] strides[] "}},
    {"Compress Concat Flatten Gather GatherElements Hardmax LogSoftmax OneHot Scatter "
     "ScatterElements Softmax com.microsoft.QLinearConcat ",
     {INTS "axis "}},
    {"ConcatFromSequence ", {INTS "axis new_axis "}},
    {"ConstantOfShape ", {[PIPIT_ATTRIBUTE_TENSOR] = "value "}},
    {CONVOLUTIONS, {INTS "group "}},
    {CONVOLUTIONS POOLS,
     {INTS "dilations[] kernel_shape[] pads[] strides[] ", STRINGS "auto_pad "}},
    {"ConvTranspose ", {INTS "output_padding[] output_shape[] "}},
    {"CumProd ", {INTS "exclusive reverse "}},
    {"CumSum ", {INTS "exclusive reverse "}},
    {"DeformConv ", {INTS "group kernel_shape[] offset_group "}},
    {"DepthToSpace SpaceToDepth ", {INTS "blocksize ", STRINGS "mode "}},
    {"DequantizeLinear QuantizeLinear ", {INTS "axis block_size output_dtype "}},
    {"DFT ", {INTS "axis inverse onesided "}},
    {"Dropout ", {INTS "is_test seed ", FLOATS "ratio "}},
    {"Einsum ", {STRINGS "equation "}},
    {"EyeLike ", {INTS "dtype k "}},
    {"GatherND ", {INTS "batch_dims "}},
    {"GeGLU ", {STRINGS "approximate "}},
    {"Gelu ", {STRINGS "approximate "}},
    {"Gemm com.microsoft.FusedGemm ", {INTS "transA transB ", FLOATS "alpha beta "}},
    {"Gemm ", {INTS "broadcast "}},
    {"GlobalLpPool ", {INTS "p "}},
    {"GridSample ", {INTS "align_corners ", STRINGS "mode padding_mode "}},
    {"GroupedMatMul ", {INTS "transB "}},
    {"GroupNormalization ", {INTS "num_groups stash_type ", FLOATS "epsilon "}},
    {"GRU ", {INTS "linear_before_reset "}},
    {"GRU LSTM RNN ",
     {INTS "hidden_size layout output_sequence ",
      FLOATS "activation_alpha[] activation_beta[] clip ", STRINGS "activations[] direction "}},
    {"HammingWindow ", {FLOATS "alpha beta "}},
    {"HardSigmoid ", {FLOATS "alpha beta "}},
    {"InstanceNormalization com.microsoft.SkipLayerNormalization ", {FLOATS "epsilon "}},
    {"IsInf ", {INTS "detect_negative detect_positive "}},
    {"LayerNormalization RMSNormalization ", {INTS "axis stash_type ", FLOATS "epsilon "}},
    {"LogCumSumExp ", {INTS "axis "}},
    {"LpNormalization ", {INTS "axis p "}},
    {"LpPool ", {INTS "p "}},
    {"LRN ", {INTS "size ", FLOATS "alpha beta bias "}},
    {"LSTM ", {INTS "input_forget "}},
    {"MaxPool ", {INTS "storage_order "}},
    {"MaxUnpool ", {INTS "kernel_shape[] pads[] strides[] "}},
    {"MeanVarianceNormalization ", {INTS "axes[] ", FLOATS "epsilon "}},
    {"MelWeightMatrix ", {INTS "output_datatype "}},
    {"Mod ", {INTS "fmod "}},
    {"Multinomial ", {INTS "sample_size "}},
    {"NonMaxSuppression ", {INTS "center_point_box "}},
    {"Pad ", {INTS "pads[] ", FLOATS "value ", STRINGS "mode "}},
    {POOLS, {INTS "ceil_mode "}},
    {"QuantizeLinear ", {INTS "precision saturate "}},
    {"RandomNormal RandomNormalLike ", {FLOATS "mean scale "}},
    {"RandomNormal RandomUniform ", {INTS "shape[] "}},
    {"RandomUniform RandomUniformLike ", {FLOATS "high low "}},
    {"Range ", {INTS "stash_type "}},
    {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
     "ReduceSum ReduceSumSquare ",
     {INTS "axes[] keepdims noop_with_empty_axes "}},
    {"Reshape ", {INTS "allowzero shape[] "}},
    {"Resize ",
     {INTS "antialias axes[] exclude_outside ", FLOATS "cubic_coeff_a extrapolation_value ",
      STRINGS "coordinate_transformation_mode keep_aspect_ratio_policy mode nearest_mode "}},
    {"ReverseSequence ", {INTS "batch_axis time_axis "}},
    {"RoiAlign ",
     {INTS "output_height output_width sampling_ratio ", FLOATS "spatial_scale ",
      STRINGS "coordinate_transformation_mode mode "}},
    {"RotaryEmbedding ", {INTS "interleaved num_heads rotary_embedding_dim "}},
    {"Scan ",
     {INTS "directions[] num_scan_inputs scan_input_axes[] scan_input_directions[] "
           "scan_output_axes[] scan_output_directions[] "}},
    {"ScatterElements ScatterND ", {STRINGS "reduction "}},
    {"Selu ", {FLOATS "alpha gamma "}},
    {"SequenceEmpty ", {INTS "dtype "}},
    {"Shape ", {INTS "end start "}},
    {"Shrink ", {FLOATS "bias lambd "}},
    {"SimplifiedLayerNormalization com.microsoft.SimplifiedLayerNormalization ",
     {INTS "axis stash_type ", FLOATS "epsilon "}},
    {"Slice ", {INTS "axes[] ends[] starts[] "}},
    {"Split ", {INTS "axis num_outputs split[] "}},
    {"SplitToSequence ", {INTS "axis keepdims "}},
    {"Squeeze Unsqueeze ", {INTS "axes[] "}},
    {"STFT ", {INTS "onesided "}},
    {"SwiGLU ", {FLOATS "alpha "}},
    {"TensorScatter ", {INTS "axis ", STRINGS "mode "}},
    {"TopK ", {INTS "axis k largest sorted "}},
    {"Transpose ", {INTS "perm[] "}},
    {"Trilu ", {INTS "upper "}},
    {"Unique ", {INTS "axis sorted "}},
    {"Upsample ", {FLOATS "scales[] ", STRINGS "mode "}},
    {"com.microsoft.Attention ",
     {INTS "do_rotary past_present_share_buffer qkv_hidden_sizes[] rotary_embedding_dim "}},
    {"com.microsoft.Attention com.microsoft.MultiHeadAttention ",
     {INTS "num_heads unidirectional ", FLOATS "mask_filter_value scale "}},
    {"com.microsoft.EmbedLayerNormalization ", {INTS "mask_index_type ", FLOATS "epsilon "}},
    {"com.microsoft.FusedConv ", {FLOATS "activation_params[] ", STRINGS "activation "}},
    {"com.microsoft.FusedGemm ",
     {FLOATS "activation_alpha activation_beta activation_gamma ", STRINGS "activation "}},
    {"com.microsoft.FusedMatMul ",
     {INTS "transA transB transBatchA transBatchB ", FLOATS "alpha "}},
    {"com.microsoft.DequantizeLinear com.microsoft.QuantizeLinear ", {INTS "axis "}},
    {"com.microsoft.DynamicQuantizeLSTM ",
     {INTS "hidden_size input_forget ", FLOATS "activation_alpha[] activation_beta[] clip ",
      STRINGS "activations[] direction "}},
    {"com.microsoft.GatherBlockQuantized ", {INTS "bits block_size gather_axis quantize_axis "}},
    {"com.microsoft.MatMulNBits ", {INTS "K N accuracy_level bits block_size weight_prepacked "}},
    {"com.microsoft.QAttention ",
     {INTS "do_rotary num_heads past_present_share_buffer unidirectional ",
      FLOATS "mask_filter_value scale "}},
    {"com.microsoft.QEmbedLayerNormalization ", {FLOATS "epsilon "}},
    {"com.microsoft.QGemm ", {INTS "transA transB ", FLOATS "alpha "}},
    {"com.microsoft.QLinearAveragePool ",
     {INTS "ceil_mode channels_last count_include_pad kernel_shape[] pads[] strides[] ",
      STRINGS "auto_pad "}},
    {"com.microsoft.QLinearGlobalAveragePool ", {INTS "channels_last "}},
    {"com.microsoft.QLinearLeakyRelu ", {FLOATS "alpha "}},
    {"com.microsoft.QLinearSoftmax ", {INTS "axis opset "}},
    {"com.microsoft.GroupQueryAttention ",
     {INTS "causal do_rotary kv_cache_bit_width kv_num_heads local_window_size num_heads qk_output "
           "rotary_interleaved sliding_window_cache smooth_softmax ",
      FLOATS "k_norm_epsilon q_norm_epsilon qk_norm_epsilon scale softcap ",
      STRINGS "k_quant_type v_quant_type "}},
    {"com.microsoft.RotaryEmbedding ",
     {INTS "interleaved is_packed_batching num_heads rotary_embedding_dim ", FLOATS "scale "}},
    {"com.microsoft.SkipSimplifiedLayerNormalization ", {FLOATS "epsilon "}},
    {"pipit.CachedAttention ", {INTS "interleaved window ", FLOATS "epsilon scale "}},
    {"pipit.QuantizedLinear ", {INTS "bits rounds_x "}},
};

bool graph_is_listed(const char *list, const char *word) {
  size_t length = strlen(word);
  if (!list || length == 0 || strchr(word, ' ')) return false;
  for (const char *at = list; (at = strstr(at, word)); at++) {
    if ((at == list || at[-1] == ' ') && at[length] == ' ') return true;
  }
  return false;
}

// The kind of values that `op` wants under `name`, or KIND_COUNT if it has no such attribute.
static int wanted_kind(const char *op, const char *name, bool *is_list) {
  char list_name[64];
  (void)snprintf(list_name, sizeof list_name, "%s[]", name);
  for (const attribute_row *row = rows; row < rows + OP_COUNT(rows) && !strchr(name, '['); row++) {
    if (!graph_is_listed(row->ops, op)) continue;
    for (int kind = 0; kind < KIND_COUNT; kind++) {
      *is_list = graph_is_listed(row->names[kind], list_name);
      if (*is_list || graph_is_listed(row->names[kind], name)) return kind;
    }
  }
  return KIND_COUNT;
}

bool graph_attribute_is_note(const char *name) {
  return !strncmp(name, "__", 2) || !strcmp(name, "consumed_inputs");
}

pipit_status graph_check_attributes(pipit_builder *builder, const graph_node *node,
                                    const char *domain, int64_t opset) {
  static const char *const kinds[] = {"integers", "floats", "strings", "a tensor"};
  for (int i = 0; i < node->attrs.count; i++) {
    const pipit_attribute *given = &node->attrs.items[i];
    if (graph_attribute_is_note(given->name)) continue;
    bool is_list = false;
    int kind = wanted_kind(node->op, given->name, &is_list);
    if (kind == KIND_COUNT) {
      const char *op = *domain ? node->op + strlen(domain) + 1 : node->op;
      graph_refuse(builder, "node", node->name, "%s (%s, opset %" PRId64 ") with '%.48s'", op,
                   *domain ? domain : "ai.onnx", opset, given->name);
      continue;
    }
    OP_REQUIRE(kind == (int)given->kind, "its attribute '%s' must hold %s, not %s", given->name,
               kinds[kind], kinds[given->kind]);
    OP_REQUIRE(is_list || given->count <= 1, "its attribute '%s' must be one value, not %d",
               given->name, given->count);
    OP_REQUIRE(op_attr_find(node->attrs, given->name, given->kind) == given,
               "its attribute '%s' is given twice", given->name);
  }
  return PIPIT_OK;
}
