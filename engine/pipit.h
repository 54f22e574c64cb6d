// pipit: runs ONNX models on NVIDIA GPUs and on the CPU.
//
// A call that can fail returns a status, and pipit_last_error() says why. The library never
// prints, exits or aborts. It keeps no pointer that it is given, except where a comment says so.
#ifndef PIPIT_H
#define PIPIT_H

#include "ops/core/pipit_types.h"

#ifdef __cplusplus
extern "C" {
#endif

#define PIPIT_CALL PIPIT_API PIPIT_MUST_USE pipit_status

// The version of this header, and of the library that is running. Later versions only add: option
// structs grow at their ends, and carry their size.
#define PIPIT_VERSION "0.1.0"
PIPIT_API const char *pipit_version(void);

// ---- Models: immutable, and shared between threads.

typedef struct pipit_model pipit_model;

// An input or output as the model declares it. Valid as long as the model.
typedef struct pipit_port {
  const char *name;
  pipit_type type;                         // PIPIT_NO_TYPE if not declared
  int rank;                                // -1 if not declared
  int64_t shape[PIPIT_MAX_RANK];           // -1 where the size is dynamic
  const char *size_names[PIPIT_MAX_RANK];  // such as "batch", or NULL
} pipit_port;

// Maps an ONNX file, and the external weight files beside it. They must not change while the
// model lives.
PIPIT_CALL pipit_model_load(const char *path, pipit_model **model);
// Reads ONNX from memory, which must stay unchanged until the model and its runners are destroyed.
PIPIT_CALL pipit_model_load_memory(const void *data, size_t size, pipit_model **model);
// Runners keep their model alive, so this may come first. NULL is ignored.
PIPIT_API void pipit_model_destroy(pipit_model *model);

PIPIT_API int pipit_model_input_count(const pipit_model *model);
PIPIT_API int pipit_model_output_count(const pipit_model *model);
// In graph order; NULL if `index` is out of range.
PIPIT_API const pipit_port *pipit_model_input(const pipit_model *model, int index);
PIPIT_API const pipit_port *pipit_model_output(const pipit_model *model, int index);

// An entry of the model's metadata, such as a detector's class names. Valid as long as the model.
typedef struct pipit_metadata {
  const char *key, *value;
  size_t value_size;  // without the final zero byte; the value may hold others
} pipit_metadata;

// In the file's order; NULL if `index` is out of range.
PIPIT_API const pipit_metadata *pipit_model_metadata(const pipit_model *model, int index);
// The last entry with this key, or NULL.
PIPIT_API const pipit_metadata *pipit_model_find_metadata(const pipit_model *model,
                                                          const char *key);

// ---- The builder: a model from ONNX's operator names, with no file.
// Once one of its calls has failed, a builder can only be destroyed.

typedef struct pipit_builder pipit_builder;

// Nodes mean what they do in version `opset` of ONNX's operators; 0 takes the newest.
PIPIT_CALL pipit_builder_create(int opset, pipit_builder **builder);
// A size of -1 is dynamic; a rank of -1 accepts any shape.
PIPIT_CALL pipit_builder_add_input(pipit_builder *builder, const char *name, pipit_type type,
                                   int rank, const int64_t *shape);
// A tensor that each runner owns, and keeps from run to run. It starts as zeros. Any node may read
// it, and the operators that generate tokens change it in place: see docs/c-api.md.
PIPIT_CALL pipit_builder_add_state(pipit_builder *builder, const char *name, pipit_type type,
                                   int rank, const int64_t *shape);
// Copies a dense host tensor.
PIPIT_CALL pipit_builder_add_constant(pipit_builder *builder, const char *name,
                                      const pipit_tensor *value);
// The same without a copy. The data may be misaligned, and must stay unchanged until the model is
// released. Set `in_mapped_file` only if it lies in a read-only mmap of a file: pipit then gives
// its pages back to the system once it has packed them.
PIPIT_CALL pipit_builder_borrow_constant(pipit_builder *builder, const char *name,
                                         const pipit_tensor *value, int in_mapped_file);
// Has release(context) called exactly once: when the last of the model and its runners is
// destroyed, when the builder is destroyed without making a model, or now if this call fails.
PIPIT_CALL pipit_builder_add_release(pipit_builder *builder, void (*release)(void *context),
                                     void *context);
// `op` is "Conv", or with a domain "com.microsoft.Gelu". The name "" leaves out an optional input
// or output. Nodes may be added in any order.
PIPIT_CALL pipit_builder_add_node(pipit_builder *builder, const char *op, const char *const *inputs,
                                  int input_count, const char *const *outputs, int output_count,
                                  const pipit_attribute *attributes, int attribute_count);
// Adds the nodes of an ONNX decoder whose attention is GroupQueryAttention, and names its "logits".
// Its inputs are the builder's tensors of the same names, with state for the past, and no attention
// mask. `position` is that of pipit.CachedAttention. See docs/c-api.md.
PIPIT_CALL pipit_builder_add_decoder(pipit_builder *builder, const char *path, const char *position,
                                     const char *logits);
PIPIT_CALL pipit_builder_add_output(pipit_builder *builder, const char *name);
// Sets what pipit_model_input() or pipit_model_output() says of one that has been added, as in
// pipit_builder_add_input(). `size_names`, and each of its names, may be NULL.
PIPIT_CALL pipit_builder_declare(pipit_builder *builder, const char *name, pipit_type type,
                                 int rank, const int64_t *shape, const char *const *size_names);
// Checks the graph and makes the model. Afterwards the builder can only be destroyed.
PIPIT_CALL pipit_builder_finish(pipit_builder *builder, pipit_model **model);
PIPIT_API void pipit_builder_destroy(pipit_builder *builder);

// ---- Custom operators: planned and captured like pipit's own.

#define PIPIT_MAX_OPERANDS 16

// One use of a custom operator. Tensors are dense, of the model's types, and aligned only to their
// elements. An input that the node leaves out has PIPIT_NO_TYPE.
typedef struct pipit_call {
  void *context;  // the operator's
  const pipit_attribute *attributes;
  const pipit_tensor *inputs;
  pipit_tensor *outputs;
  int attribute_count, input_count, output_count;
  size_t workspace_size;  // scratch bytes, which the shape rule may ask for
  void *workspace;
  void *stream;  // the cudaStream_t to launch on
} pipit_call;

// Outputs must follow from the inputs and attributes alone: pipit computes a call on constants
// once, and drops one that nothing reads. Any thread may call the functions, several at once.
// They fail with pipit_fail(), and `cpu` and `cuda` are not called when all outputs are empty.
typedef struct pipit_operator {
  size_t size;       // sizeof(pipit_operator)
  const char *name;  // as in "com.example.Swish", or "Det" for one of ONNX's that pipit lacks
  void *context;     // kept
  // Checks the inputs, which have no data yet, and sets each output's type, rank and shape.
  pipit_status (*shape)(pipit_call *call);
  pipit_status (*cpu)(const pipit_call *call);
  // Optional; without it a GPU runner calls `cpu`, and copies. It only queues work, all on
  // call->stream. That work is captured, and replayed without calling it again. If the capture
  // fails or is not allowed, each run calls it.
  pipit_status (*cuda)(const pipit_call *call);
} pipit_operator;

// Lets models that are loaded or built later use the operator. It lasts as long as the process.
PIPIT_CALL pipit_register_operator(const pipit_operator *definition);
// Makes `message` this thread's last error, and returns `status`.
PIPIT_CALL pipit_fail(pipit_status status, const char *message);

// ---- Runners: a model on a device. A runner serves one thread at a time.

typedef struct pipit_runner pipit_runner;

typedef enum pipit_device {
  PIPIT_DEVICE_AUTO = 0,  // a GPU if there is a usable one
  PIPIT_DEVICE_CPU = 1,
  PIPIT_DEVICE_CUDA = 2,
} pipit_device;

// The CPU computes at full accuracy under all three.
typedef enum pipit_precision {
  PIPIT_PRECISION_FP32 = 0,  // the model's own types, at full accuracy
  PIPIT_PRECISION_TF32 = 1,  // fp32 products round their factors to TF32
  PIPIT_PRECISION_FP16 = 2,  // fp16 products and activations; inputs and outputs keep their types
} pipit_precision;

typedef enum pipit_kernels {
  PIPIT_KERNELS_AUTO = 0,       // hand-written, else cuBLAS or cuDNN, else the CPU
  PIPIT_KERNELS_CUSTOM = 1,     // never opens a vendor library
  PIPIT_KERNELS_VENDOR = 2,     // prefers one
  PIPIT_KERNELS_REFERENCE = 3,  // the plain CPU code
} pipit_kernels;

// Start from {sizeof(pipit_runner_options)}: zero is the default of every other field.
typedef struct pipit_runner_options {
  size_t size;
  pipit_device device;
  int device_index;
  pipit_precision precision;
  pipit_kernels kernels;
  int threads;                 // for the CPU; 0 takes those that the process may use
  pipit_memory output_memory;  // PIPIT_DEVICE leaves a GPU's outputs on it
  void *stream;                // a cudaStream_t that outlives the runner; NULL makes a new one
  // Gets notices, such as a fall back to the CPU, on the thread that runs.
  void (*log)(void *log_context, const char *message);
  void *log_context;
  // Custom operators and PIPIT_KERNELS_VENDOR capture a stream, and CUDA may crash if another
  // thread calls cudaDeviceSynchronize meanwhile. If nonzero, their plans launch kernel by kernel
  // instead.
  int64_t never_capture;
  // Runners with the same seed draw the same random numbers, run by run. 0 takes a new seed.
  uint64_t seed;
} pipit_runner_options;

// `options` may be NULL.
PIPIT_CALL pipit_runner_create(const pipit_model *model, const pipit_runner_options *options,
                               pipit_runner **runner);
// Waits for the last run. NULL is ignored.
PIPIT_API void pipit_runner_destroy(pipit_runner *runner);
// "cpu" or such as "cuda:0 (NVIDIA H100)". Valid as long as the runner. NULL gives "".
PIPIT_API const char *pipit_runner_device_name(const pipit_runner *runner);
// The GPU's index, or -1 on the CPU and for NULL.
PIPIT_API int pipit_runner_device_index(const pipit_runner *runner);
// The cudaStream_t on which a GPU runner does all its work; NULL on the CPU and for NULL.
PIPIT_API void *pipit_runner_stream(const pipit_runner *runner);

// Binds a tensor, with any strides, until it is replaced; every run reads its memory anew.
// PIPIT_HOST memory is read before pipit_runner_run returns. Pinned and device memory are read in
// the stream's order, so work that is queued there may still be writing them.
PIPIT_CALL pipit_runner_set_input(pipit_runner *runner, const char *name,
                                  const pipit_tensor *tensor);
// Has every run write an output to the caller's dense tensor, of the result's type and shape.
// NULL goes back to the runner's own memory.
PIPIT_CALL pipit_runner_set_output(pipit_runner *runner, const char *name,
                                   const pipit_tensor *tensor);
// Copies a tensor of a state's type and shape into it, after the runs that are queued. Its memory
// is read as an input's is.
PIPIT_CALL pipit_runner_set_state(pipit_runner *runner, const char *name,
                                  const pipit_tensor *tensor);
// Starts a run, planning first if the input shapes are new. A GPU may still be working on return:
// once the shapes in use have run a few times, with tensors in pinned or device memory, the call
// only queues work. It still waits for data that decides a size or a path, or that the CPU reads.
PIPIT_CALL pipit_runner_run(pipit_runner *runner);
// Waits for the run, and returns an error that it met on the way, such as an index out of range.
PIPIT_CALL pipit_runner_wait(pipit_runner *runner);
// The same for the run before the last. If the model has state, the last may still be working.
PIPIT_CALL pipit_runner_wait_previous(pipit_runner *runner);
// Makes a pipit_runner_run that is under way return PIPIT_CANCELLED, before its next CPU kernel or
// its next trip of a Loop. Work that is queued on a GPU still runs. It does nothing between runs,
// and the runner works as before. Any thread, or a signal handler, may call it. NULL is ignored.
PIPIT_API void pipit_runner_cancel(pipit_runner *runner);
// Waits, and gives a dense view that is valid until the next run. It may be that run's input.
PIPIT_CALL pipit_runner_get_output(pipit_runner *runner, const char *name, pipit_tensor *tensor);
// The same without waiting: the data is there for work that is queued next on the runner's stream.
PIPIT_CALL pipit_runner_peek_output(pipit_runner *runner, const char *name, pipit_tensor *tensor);

// ---- Tensors and the memory pools: one for each kind of memory and each GPU. Thread-safe.

// Dense and uninitialised. `device` is the GPU's index; host memory ignores it.
PIPIT_CALL pipit_tensor_create(pipit_type type, int rank, const int64_t *shape, pipit_memory memory,
                               int device, pipit_tensor *tensor);
// Copies between dense tensors of one type and shape, in any memory, and waits until it is done.
PIPIT_CALL pipit_tensor_copy(const pipit_tensor *destination, const pipit_tensor *source);
// Returns a created tensor to its pool. No run may still be using it.
PIPIT_API void pipit_tensor_destroy(pipit_tensor *tensor);

typedef struct pipit_pool_stats {
  size_t size;  // set by the caller to sizeof(pipit_pool_stats)
  size_t used_bytes, peak_used_bytes;
  size_t reserved_bytes;        // taken from the system, in use or not
  uint64_t allocations;         // requests served
  uint64_t system_allocations;  // those that the pool could not serve from its reserve
} pipit_pool_stats;

PIPIT_CALL pipit_pool_get_stats(pipit_memory memory, int device, pipit_pool_stats *stats);
// Caps reserved_bytes from now on; 0 lifts the cap.
PIPIT_CALL pipit_pool_set_limit(pipit_memory memory, int device, size_t bytes);
// Gives the unused reserve back to the system.
PIPIT_CALL pipit_pool_trim(pipit_memory memory, int device);

#ifdef __cplusplus
}
#endif

#endif  // PIPIT_H
