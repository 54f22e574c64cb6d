// A preparer keeps the tables of the last frame's size, on the host and on its GPU.
#include "tools/image/preparer.h"

#include <inttypes.h>
#include <stdlib.h>

#include "engine/runtime/device.h"
#include "ops/core/element.h"

// Room for three channels of the widest type, in whole cache lines.
#define VALUES_BYTES OP_ROUND_UP(3 * VALUES_A_CHANNEL * sizeof(double), 64)

struct pipit_preparer {
  image_layout layout;
  image_recipe recipe;
  image_placement placement;
  resampling job;  // with the tables' addresses on the host
  char *tables;    // the values, the taps across and the taps down
  size_t table_bytes;
  void *scratch;
  size_t scratch_bytes;

  int device;  // the GPU's index, or -1
  void *stream;
  void *done;  // an event after the last kernel
  pipit_tensor device_tables, device_pixels;
  bool tables_uploaded;
};

pipit_status buffer_reserve(pipit_tensor *buffer, pipit_memory memory, int device, size_t bytes) {
  if (buffer->data && (size_t)buffer->shape[0] >= bytes) return PIPIT_OK;
  pipit_tensor_destroy(buffer);
  return pipit_tensor_create(PIPIT_UINT8, 1, (int64_t[]){(int64_t)bytes}, memory, device, buffer);
}

pipit_status preparer_create(const pipit_runner *runner, const image_layout *layout,
                             const image_recipe *recipe, pipit_preparer **preparer) {
  *preparer = malloc(sizeof **preparer);
  if (!*preparer) return OP_NO_MEMORY();
  **preparer = (pipit_preparer){*layout, *recipe, .device = pipit_runner_device_index(runner),
                                .stream = pipit_runner_stream(runner)};
  return PIPIT_OK;
}

void pipit_preparer_destroy(pipit_preparer *preparer) {
  if (!preparer) return;
  int capture_mode;
  if (preparer->done && device_enter(preparer->device, &capture_mode) == PIPIT_OK) {
    (void)!device_event_wait(preparer->done);
    device_event_destroy(preparer->done);
    device_leave(capture_mode);
  }
  pipit_tensor_destroy(&preparer->device_tables);
  pipit_tensor_destroy(&preparer->device_pixels);
  free(preparer->tables);
  free(preparer->scratch);
  free(preparer);
}

const image_placement *preparer_placement(const pipit_preparer *preparer) {
  return &preparer->placement;
}

// ---- Sizes

static pipit_status place(const image_layout *layout, image_recipe recipe, image_size own,
                          image_placement *placement) {
  OP_REQUIRE(recipe.mean.count <= layout->channels && recipe.std.count <= layout->channels,
             "the input is grey, so --mean and --std take one number each");
  image_recipe_yield(&recipe, layout, own);
  return image_place(&recipe, layout, own, placement);
}

pipit_status preparer_measure(const image_layout *layout, const image_recipe *recipe,
                              image_size own, pipit_tensor *tensor) {
  image_placement placement;
  OP_TRY(place(layout, *recipe, own, &placement));
  image_layout sized = *layout;
  sized.width = placement.across.length;
  sized.height = placement.down.length;
  *tensor = image_layout_tensor(&sized);
  return PIPIT_OK;
}

static image_size size_of(const pipit_frame *frame) {
  return (image_size){frame->region.width, frame->region.height};
}

pipit_status pipit_preparer_make_tensor(const pipit_preparer *preparer, const pipit_frame *frame,
                                        int batch, pipit_tensor *tensor) {
  OP_REQUIRE(preparer && tensor, "making a tensor needs a preparer and a place for the tensor");
  *tensor = (pipit_tensor){0};
  pipit_frame accepted;
  pipit_tensor one;
  OP_TRY(frame_accept(frame, &accepted));
  OP_TRY(preparer_measure(&preparer->layout, &preparer->recipe, size_of(&accepted), &one));
  OP_REQUIRE(batch == 1 || (batch > 1 && preparer->layout.batch_axis),
             "the input cannot hold a batch of %d", batch);
  one.shape[0] *= batch;
  return pipit_tensor_create(one.type, one.rank, one.shape,
                             preparer->device < 0 ? PIPIT_HOST : PIPIT_DEVICE,
                             OP_MAX(preparer->device, 0), tensor);
}

// Gives the layout with the tensor's own size.
static pipit_status accept_tensor(const image_layout *layout, const pipit_tensor *tensor, int slot,
                                  image_layout *sized) {
  OP_REQUIRE(tensor && tensor->data, "the tensor is NULL, or has no data");
  OP_TRY(op_tensor_check(tensor));
  int rank = image_layout_tensor(layout).rank;
  OP_REQUIRE(tensor->rank == rank, "the tensor has %d axes, and the input has %d", tensor->rank,
             rank);
  *sized = *layout;
  if (!layout->height) sized->height = tensor->shape[rank - 2 - layout->channels_last];
  if (!layout->width) sized->width = tensor->shape[rank - 1 - layout->channels_last];
  OP_TRY_IN(image_check_size(sized->width, sized->height), "the tensor");
  pipit_tensor wanted = image_layout_tensor(sized);
  int64_t slots = layout->batch_axis ? (wanted.shape[0] = tensor->shape[0]) : 1;
  OP_REQUIRE(tensor->type == wanted.type && op_same_shape(tensor, &wanted),
             "the tensor is %s %s, and the input takes %s %s", pipit_type_name(tensor->type),
             op_shape_text(tensor).text, pipit_type_name(wanted.type), op_shape_text(&wanted).text);
  static const int64_t no_strides[4];
  OP_REQUIRE(!memcmp(tensor->strides, no_strides, rank * sizeof(int64_t)) || op_is_dense(tensor),
             "the tensor must be dense");
  OP_REQUIRE((uintptr_t)tensor->data % pipit_type_size(tensor->type) == 0,
             "the tensor's data is not aligned for %s", pipit_type_name(tensor->type));
  OP_REQUIRE(slot >= 0 && slot < slots, "there is no slot %d in a batch of %" PRId64, slot, slots);
  return PIPIT_OK;
}

// A tensor of the size that the frame would get anyway does not change how it is placed.
static pipit_status place_in_tensor(const pipit_preparer *p, const image_layout *sized,
                                    image_size own, image_placement *placement) {
  bool natural = place(&p->layout, p->recipe, own, placement) == PIPIT_OK &&
                 placement->across.length == sized->width &&
                 placement->down.length == sized->height;
  return natural ? PIPIT_OK : place(sized, p->recipe, own, placement);
}

// ---- Tables

static void fill_values(const pipit_preparer *p) {
  for (int i = 0; i < p->layout.channels * VALUES_A_CHANNEL; i++) {
    double value =
        image_recipe_value(&p->recipe, p->layout.type, i / VALUES_A_CHANNEL, i % VALUES_A_CHANNEL);
    op_store_double(p->tables, p->layout.type, i, value);
  }
}

static pipit_status update_tables(pipit_preparer *p, const image_placement *placement) {
  if (p->tables && !memcmp(&p->placement.across, &placement->across, sizeof(image_span)) &&
      !memcmp(&p->placement.down, &placement->down, sizeof(image_span))) {
    return PIPIT_OK;
  }
  image_filter filter = p->recipe.filter;
  size_t down_start = VALUES_BYTES + taps_bytes(&placement->across, filter);
  size_t bytes = down_start + taps_bytes(&placement->down, filter);
  bool has_values = p->tables;
  char *tables = realloc(p->tables, bytes);
  if (!tables) return OP_NO_MEMORY();
  p->tables = tables;
  p->table_bytes = bytes;
  p->tables_uploaded = false;
  p->placement = *placement;
  if (!has_values) fill_values(p);
  const image_layout *layout = &p->layout;
  int64_t pixels = (int64_t)placement->across.length * placement->down.length;
  p->job = (resampling){.across = taps_make(&placement->across, filter, tables + VALUES_BYTES),
                        .down = taps_make(&placement->down, filter, tables + down_start),
                        .plain = filter == IMAGE_PLAIN,
                        .channels = layout->channels,
                        .bgr = p->recipe.bgr,
                        .element_bytes = (int)pipit_type_size(layout->type),
                        .values = tables,
                        .channel_stride = layout->channels_last ? 1 : pixels,
                        .pixel_stride = layout->channels_last ? layout->channels : 1};
  return PIPIT_OK;
}

// ---- Running

static pipit_status run_on_cpu(pipit_preparer *p, const resampling *job) {
  enum { CACHE_LINE = 64 };
  size_t bytes = OP_ROUND_UP(resample_scratch_bytes(job), CACHE_LINE);
  if (bytes > p->scratch_bytes) {
    free(p->scratch);
    p->scratch = aligned_alloc(CACHE_LINE, bytes);
    p->scratch_bytes = p->scratch ? bytes : 0;
  }
  return p->scratch ? resample_on_cpu(job, p->scratch) : OP_NO_MEMORY();
}

// The last kernel may still be reading a buffer that is too small. Spare room makes that wait rare.
static pipit_status reserve_on_gpu(const pipit_preparer *p, pipit_tensor *buffer, size_t bytes) {
  if ((size_t)buffer->shape[0] >= bytes) return PIPIT_OK;
  OP_TRY(device_event_wait(p->done));
  return buffer_reserve(buffer, PIPIT_DEVICE, p->device, buffer->data ? bytes + bytes / 2 : bytes);
}

static void *on_gpu(const pipit_preparer *p, const void *in_tables) {
  return (char *)p->device_tables.data + ((const char *)in_tables - p->tables);
}

static pipit_status upload_tables(pipit_preparer *p, resampling *job) {
  if (!p->tables_uploaded) {
    OP_TRY(reserve_on_gpu(p, &p->device_tables, p->table_bytes));
    OP_TRY(device_copy(p->device_tables.data, p->tables, p->table_bytes, p->stream));
    p->tables_uploaded = true;
  }
  job->values = on_gpu(p, job->values);
  image_taps *const axes[] = {&job->across, &job->down};
  for (int i = 0; i < OP_COUNT(axes); i++) {
    axes[i]->first = on_gpu(p, axes[i]->first);
    axes[i]->count = on_gpu(p, axes[i]->count);
    axes[i]->weights = on_gpu(p, axes[i]->weights);
  }
  return PIPIT_OK;
}

// Only the region is copied.
static pipit_status upload_pixels(pipit_preparer *p, image_frame *frame) {
  int columns = frame->chroma ? OP_ROUND_UP(frame->left + frame->width, 2) : frame->width;
  int rows = frame->top + frame->height, chroma_rows = frame->chroma_row_shift * (rows + 1) / 2;
  size_t row_bytes = (size_t)columns * frame->pixel_bytes;
  OP_TRY(reserve_on_gpu(p, &p->device_pixels, row_bytes * (rows + chroma_rows)));
  uint8_t *data = p->device_pixels.data, *chroma = data + row_bytes * rows;
  OP_TRY(resample_upload(data, frame->data, frame->stride, row_bytes, rows, p->stream));
  if (chroma_rows) {
    OP_TRY(resample_upload(chroma, frame->chroma, frame->chroma_stride, row_bytes, chroma_rows,
                           p->stream));
  }
  if (frame->chroma) frame->chroma = chroma_rows ? chroma : data + 1;
  frame->data = data;
  frame->stride = frame->chroma_stride = row_bytes;
  return PIPIT_OK;
}

static pipit_status queue_on_gpu(pipit_preparer *p, pipit_memory frame_memory, resampling *job) {
  if (!p->done) OP_TRY(device_event_create(false, &p->done));
  pipit_status status = upload_tables(p, job);
  if (status == PIPIT_OK && frame_memory != PIPIT_DEVICE) status = upload_pixels(p, &job->source);
  if (status == PIPIT_OK) status = resample_on_gpu(job, p->stream);
  pipit_status recorded = device_event_record(p->done, p->stream);
  return status == PIPIT_OK ? recorded : status;
}

static pipit_status run_on_gpu(pipit_preparer *p, pipit_memory frame_memory, resampling *job) {
  int capture_mode;
  OP_TRY(device_enter(p->device, &capture_mode));
  pipit_status status = queue_on_gpu(p, frame_memory, job);
  device_leave(capture_mode);
  return status;
}

static pipit_status check_devices(const pipit_preparer *p, const pipit_frame *frame,
                                  const pipit_tensor *tensor) {
  if (frame->memory == PIPIT_DEVICE) {
    OP_REQUIRE(p->device >= 0, "the frame is on a GPU, and the runner is on the CPU");
    OP_REQUIRE(frame->device == p->device, "the frame is on GPU %d, and the runner is on GPU %d",
               frame->device, p->device);
    OP_REQUIRE(tensor->memory == PIPIT_DEVICE, "the frame is on a GPU, so the tensor must be too");
  }
  if (tensor->memory == PIPIT_DEVICE) {
    OP_REQUIRE(p->device >= 0, "the tensor is on a GPU, and the runner is on the CPU");
    OP_REQUIRE(tensor->device == p->device, "the tensor is on GPU %d, and the runner is on GPU %d",
               tensor->device, p->device);
  }
  return PIPIT_OK;
}

static void map_back(const image_span *span, int region_start, double *scale, double *offset) {
  *scale = (double)span->own / span->resized;
  *offset = region_start + (span->crop_start - span->before) * *scale;
}

pipit_status pipit_preparer_run(pipit_preparer *preparer, const pipit_frame *frame,
                                const pipit_tensor *tensor, int slot,
                                pipit_frame_mapping *mapping) {
  OP_REQUIRE(preparer, "the preparer is NULL");
  pipit_frame accepted;
  image_layout sized;
  image_placement placement;
  OP_TRY(frame_accept(frame, &accepted));
  OP_TRY(accept_tensor(&preparer->layout, tensor, slot, &sized));
  OP_TRY(check_devices(preparer, &accepted, tensor));
  OP_TRY(place_in_tensor(preparer, &sized, size_of(&accepted), &placement));
  OP_TRY(update_tables(preparer, &placement));
  if (mapping) {
    map_back(&placement.across, accepted.region.left, &mapping->scale_x, &mapping->offset_x);
    map_back(&placement.down, accepted.region.top, &mapping->scale_y, &mapping->offset_y);
  }
  resampling job = preparer->job;
  job.source = frame_view(&accepted);
  job.target =
      (char *)tensor->data + slot * sized.width * sized.height * sized.channels * job.element_bytes;
  return tensor->memory == PIPIT_DEVICE ? run_on_gpu(preparer, accepted.memory, &job)
                                        : run_on_cpu(preparer, &job);
}

pipit_status image_prepare(const image *picture, const image_recipe *recipe,
                           const image_layout *layout, pipit_tensor *tensor) {
  pipit_preparer *preparer;
  OP_TRY(preparer_create(NULL, layout, recipe, &preparer));
  pipit_frame frame = frame_of_image(picture);
  pipit_status status =
      preparer_measure(layout, recipe, (image_size){frame.width, frame.height}, tensor);
  if (status == PIPIT_OK) {
    tensor->data = malloc(op_tensor_bytes(tensor));
    status = tensor->data ? pipit_preparer_run(preparer, &frame, tensor, 0, NULL) : OP_NO_MEMORY();
  }
  pipit_preparer_destroy(preparer);
  return status;
}
