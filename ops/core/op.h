// The contract between the engine and an operator: a shape rule and a list of kernels.
#ifndef OPS_CORE_OP_H
#define OPS_CORE_OP_H

#include "ops/core/attributes.h"
#include "ops/core/tensor.h"

OP_BEGIN_C

// How products of floats are computed. Sums are always fp32 or wider.
typedef enum op_math { OP_MATH_FULL, OP_MATH_TF32, OP_MATH_FP16 } op_math;

// The CPU's instruction sets. Each has all that those before it have.
typedef enum op_isa { OP_ISA_PORTABLE, OP_ISA_AVX2, OP_ISA_AVX512 } op_isa;

// All that planning may know of the device.
typedef struct op_target {
  bool cuda;
  bool sm90;   // the loaded code has dependent launch and clusters
  bool sm90a;  // the loaded code has wgmma
  int multiprocessors;
  size_t shared_memory;      // the most that one block may have
  int largest_cluster;       // of blocks that each fill a multiprocessor; 1 without sm90
  int half_flops_per_cycle;  // of one multiprocessor's tensor cores, with fp32 sums
  bool sm75;                 // the loaded code has no cp.async and no TF32
  op_isa isa;
  bool vnni;  // in that instruction set
} op_target;

// One use of an operator. `inputs` has at least signature.max_inputs entries (unless variadic) and
// `outputs` at least signature.max_outputs; those left out are not op_present().
typedef struct op_call {
  const struct op_def *op;
  pipit_tensor *inputs, *outputs;
  int input_count, output_count;
  void *params;  // op->params_size zeroed bytes for the shape rule to fill, without pointers
  op_math math;
  unsigned constant_inputs;  // a bit set; their memory is never written during a run
  size_t workspace_size;     // scratch bytes, asked for by `arrange`
  void *workspace;
  void *state;  // made by `bind`
  // Plans leave this 0, for the first of a vendor's kernels that is exact and repeatable. From 1 up
  // to OP_VENDOR_SUGGESTIONS it counts all that the library suggests, and `bind` may refuse any.
  int suggestion;
  bool backwards;  // a hint: start from the last rows
} op_call;

// Where a kernel on either device reports an index that is out of range: see op_fault_report().
typedef struct op_fault {
  const void *step;  // the context's, and NULL until a fault
  int64_t index, size;
} op_fault;

// The state of a runner's random numbers, in the memory of the device that draws them.
typedef struct op_random {
  uint64_t seed, draws;
} op_random;

#define OP_TICKETS 512

typedef struct op_context {
  op_target target;
  void *stream;            // a cudaStream_t
  struct op_graph *graph;  // if set, kernels are added to it and not launched
  struct op_vendor *vendor;
  struct op_threads *threads;
  op_fault *fault;
  const void *step;   // identifies the running call in `fault`; never NULL
  bool serial;        // no dependent launch
  op_random *random;  // NULL gives the same numbers each time
  // For a call with a workspace, or NULL: OP_TICKETS zeros that no call beside it has. It must
  // leave them zero: see ops/cuda/tickets.cuh.
  int *tickets;
} op_context;

typedef enum op_backend { OP_CUDA, OP_VENDOR, OP_CPU, OP_REFERENCE } op_backend;

// How to bring input 1 into a layout that strides cannot describe.
typedef struct op_packing {
  const struct op_kernel *packer;  // runs as a pipit.Copy from `source` to `packed`
  pipit_tensor source;             // a view of the input, from its first element
  pipit_tensor packed;
} op_packing;

// The planner may store any float16 or float32 operand as either of the two, whatever its
// neighbours are. A kernel reads each operand's own type, or fixes the types in `arrange`.
typedef struct op_kernel {
  const char *name;
  op_backend backend;
  // Judges by types, shapes and params, not by strides. NULL accepts every call.
  bool (*supports)(const op_call *call, const op_target *target);
  // Inputs arrive as they lie (any strides, zero and negative too), and outputs dense, all without
  // addresses. Change a layout with op_layout_*(), or a type, and the planner
  // copies that input first. NULL asks for everything dense.
  void (*arrange)(op_call *call, const op_target *target);
  // Never called when every output is empty. On a GPU: only launches, no allocation, no waiting.
  pipit_status (*run)(const op_call *call, const op_context *context);
  unsigned
      aligned_inputs;  // a bit set of those that must start on a multiple of OP_ALIGNMENT bytes
  // Optional: prepares call->state once addresses are known, outside any graph capture. The state
  // is from malloc. op_unbind() frees it, after `unbind` has released what it holds.
  pipit_status (*bind)(op_call *call, const op_context *context);
  void (*unbind)(void *state);
  // Optional, and called after `arrange`. Input 1 then keeps its shape and strides, but its `data`
  // is the packed tensor's. A constant is packed once.
  op_packing (*packing)(const op_call *call);
  // For a plain kernel that a vendor's would beat on a large call: about how many µs it takes.
  double (*plain_us)(const op_call *call);
  // For a vendor's that may stand in for a plain one: opens its library, which may be missing.
  pipit_status (*open_library)(int *version);
  bool reversible;     // it may heed op_call.backwards
  bool needs_capture;  // an application's: like a vendor's, it launches without op_launch()
  op_isa isa;          // none of the functions may be called on a CPU without it
} op_kernel;

#define OP_ALIGNMENT 16
#define OP_VARIADIC 0x7fffffff

// What is checked before a shape rule or a lowering runs, and what docs/operators.md shows.
typedef struct op_signature {
  const char *name;  // "Relu", "com.microsoft.Gelu", or "pipit.Copy" for one that no file may use
  int min_inputs, max_inputs, max_outputs;
  unsigned types;      // of input 0
  const char *limits;  // what ONNX allows and pipit refuses, or NULL
} op_signature;

enum {
  // Results outgrow fp16 (powers, exponentials, sums), so they are stored as fp32.
  OP_WIDE_RESULT = 1,
  // A product on tensor cores: under OP_MATH_FP16 its result is stored as fp16. After `arrange`,
  // its OP_CUDA and OP_CPU kernels take an output whose rows start on OP_ALIGNMENT and are evenly
  // spaced, as in a Concat's result.
  OP_PRODUCT = 2,
  // The output is stored in exactly the type that the shape rule gave (Cast).
  OP_EXACT_TYPE = 4,
  // After `arrange`, output 0 may become a part of a Concat's result. Its OP_CUDA kernels take any
  // positive strides, and float32 for float16. Its OP_CPU kernels take any gaps between rows.
  OP_STRIDED_RESULT = 8,
  // It selects by its inputs' values, so they are stored as a model's outputs are.
  OP_EXACT_INPUTS = 16,
  // It advances op_context.random, so its result is never a constant.
  OP_DRAWS = 32,
};

typedef struct op_def {
  op_signature signature;
  int variant;  // tells apart rows that share functions
  unsigned flags;
  // A bit set of the inputs whose values the shape rule reads. It gets them dense, on the host;
  // kernels do not get them at all.
  unsigned reads;
  size_t params_size;
  // The shape rule: validates all that kernels rely on, fills params, and sets each output that
  // is wanted (index < output_count) with op_tensor().
  pipit_status (*infer)(op_attrs attrs, op_call *call);
  // For an operator that only re-indexes input 0, in place of kernels: sets output 0's strides,
  // and the element at which it starts. Returns false if that needs a dense input.
  bool (*view)(op_call *call, int64_t *offset);
  // Best first, NULL-terminated, and ending with a reference that supports every call.
  const op_kernel *const *kernels;
} op_def;

// A folder's operators, as ops/table.c lists them.
typedef struct op_family {
  const char *name;
  const op_def *ops;
  int count;
} op_family;

OP_END_C

// For kernel lists: {OP_IF_CUDA(&fast, &general) &reference, NULL}.
#if PIPIT_WITH_CUDA
#define OP_IF_CUDA(...) __VA_ARGS__,
#else
#define OP_IF_CUDA(...)
#endif

// Likewise, a CPU kernel as it is compiled for each instruction set: see ops/cpu/simd.h.
#ifdef __x86_64__
#define OP_CPU_KERNELS(name) &name##_avx512, &name##_avx2, &name##_portable,
#else
#define OP_CPU_KERNELS(name) &name##_portable,
#endif
#define OP_DECLARE_CPU_KERNELS(name) \
  extern const op_kernel name##_avx512, name##_avx2, name##_portable

#if PIPIT_WITH_CUDNN
#define OP_IF_CUDNN(...) __VA_ARGS__,
#else
#define OP_IF_CUDNN(...)
#endif

#endif  // OPS_CORE_OP_H
