/* This plug-in has one operator and one executor.
 *
 * The operator is com.example's SwiGlu. It splits the last axis into halves x and y, and gives
 * x * sigmoid(beta * x) * y.
 *
 * The executor, "example", stands in for an accelerator that does SwiGlu and Softmax. Its memory is the host's, but it
 * hides that behind addresses that the host cannot read, as on a real device.
 */
#define _POSIX_C_SOURCE 200112L

#include <cameo/plugin.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static cameo_status say(cameo_status status, cameo_message* message, const char* text) {
  snprintf(message->text, sizeof(message->text), "%s", text);
  return status;
}

static const cameo_attribute* find_attribute(const cameo_node* node, const char* name) {
  for (size_t i = 0; i < node->attribute_count; ++i) {
    if (strcmp(node->attributes[i].name, name) == 0) return &node->attributes[i];
  }
  return NULL;
}

static int64_t row_length(const cameo_tensor* tensor) { return tensor->shape[tensor->rank - 1]; }

static int64_t row_count(const cameo_tensor* tensor) {
  int64_t count = 1;
  for (int axis = 0; axis < tensor->rank - 1; ++axis) count *= tensor->shape[axis];
  return count;
}

/* ---- The operator ---- */

static float beta_of(const cameo_node* node) {
  const cameo_attribute* beta = find_attribute(node, "beta");
  return beta ? (float)beta->floats[0] : 1.0f;
}

static void swiglu(const float* in, float* out, int64_t rows, int64_t length, float beta) {
  for (int64_t row = 0; row < rows; ++row, in += 2 * length, out += length) {
    for (int64_t i = 0; i < length; ++i) out[i] = in[i] / (1 + expf(-beta * in[i])) * in[length + i];
  }
}

static cameo_status infer_swiglu(const cameo_node* node, cameo_value* outputs, cameo_message* message) {
  if (node->input_count != 1 || node->output_count != 1) {
    return say(CAMEO_INVALID, message, "it has one input and one output");
  }
  const cameo_value* x = &node->inputs[0];
  if (x->dtype != CAMEO_FLOAT32 || x->rank == 0) return say(CAMEO_DECLINED, message, "it takes rows of float32");
  const cameo_attribute* beta = find_attribute(node, "beta");
  if (beta && (beta->count != 1 || !beta->floats)) return say(CAMEO_INVALID, message, "beta must be a float");

  /* The length may not be known yet. Whenever it is, cameo checks that it is even. */
  const cameo_size length = x->shape[x->rank - 1];
  const cameo_size half = node->compute(node, length, CAMEO_DIVIDE, 2);
  node->compute(node, length, CAMEO_AGREE, node->compute(node, half, CAMEO_MULTIPLY, 2));
  outputs[0] = *x;
  outputs[0].shape[x->rank - 1] = half;
  return CAMEO_OK;
}

static cameo_status run_swiglu(const cameo_node* node, const cameo_call* call, cameo_message* message) {
  (void)message;
  const cameo_tensor* out = &call->outputs[0];
  swiglu(call->inputs[0].data, out->data, row_count(out), row_length(out), beta_of(node));
  return CAMEO_OK;
}

/* ---- The executor's memory ---- */

/* Turns a host address into the device's, or the other way round. */
static void* translate(const void* address) { return (void*)((uintptr_t)address ^ (uintptr_t)1 << 60); }

static cameo_status allocate(void* device, size_t bytes, void** address, cameo_message* message) {
  (void)device;
  void* memory = NULL;
  if (posix_memalign(&memory, 64, bytes) != 0) return say(CAMEO_OUT_OF_MEMORY, message, "out of memory");
  *address = translate(memory);
  return CAMEO_OK;
}

static void release(void* device, void* address) {
  (void)device;
  free(translate(address));
}

static cameo_status upload(void* device, void* to, const void* from, size_t bytes, cameo_message* message) {
  (void)device, (void)message;
  memcpy(translate(to), from, bytes);
  return CAMEO_OK;
}

static cameo_status download(void* device, void* to, const void* from, size_t bytes, cameo_message* message) {
  (void)device, (void)message;
  memcpy(to, translate(from), bytes);
  return CAMEO_OK;
}

/* ---- The executor's kernels ---- */

typedef struct kernel {
  int is_softmax;
  float beta;
} kernel;

static int is_op(const cameo_node* node, const char* domain, const char* op) {
  return strcmp(node->domain, domain) == 0 && strcmp(node->op, op) == 0;
}

static cameo_status open_device(int32_t number, cameo_device* device, cameo_message* message) {
  if (number != 0) return say(CAMEO_DECLINED, message, "there is only one");
  snprintf(device->description, sizeof(device->description), "a pretend accelerator");
  device->memory_bytes = 1 << 30;
  device->copy_seconds = 1e-6;
  device->copy_bytes_per_second = 1e11;
  return CAMEO_OK;
}

static cameo_status bid(void* device, const cameo_node* node, cameo_bid* offer, cameo_message* message) {
  (void)device;
  offer->cost = 0.25;
  if (is_op(node, "com.example", "SwiGlu")) return CAMEO_OK;
  if (!is_op(node, "cameo", "Softmax")) return say(CAMEO_DECLINED, message, "it does only SwiGlu and Softmax");

  const cameo_value* x = &node->inputs[0];
  if (x->dtype != CAMEO_FLOAT32 || find_attribute(node, "axis")->ints[0] != x->rank - 1) {
    return say(CAMEO_DECLINED, message, "its Softmax takes only rows of float32");
  }
  offer->scratch_bytes = node->compute(node, x->shape[x->rank - 1], CAMEO_MULTIPLY, sizeof(double));
  return CAMEO_OK;
}

static cameo_status compile(void* device, const cameo_node* node, void** result, cameo_message* message) {
  (void)device;
  kernel* made = malloc(sizeof(kernel));
  if (!made) return say(CAMEO_OUT_OF_MEMORY, message, "out of memory");
  made->is_softmax = is_op(node, "cameo", "Softmax");
  made->beta = beta_of(node);
  *result = made;
  return CAMEO_OK;
}

static void destroy(void* device, void* unused) {
  (void)device;
  free(unused);
}

/* `out` may be `in`. */
static void softmax(const float* in, float* out, int64_t rows, int64_t length, double* weights) {
  for (int64_t row = 0; row < rows; ++row, in += length, out += length) {
    double top = -INFINITY, sum = 0;
    for (int64_t i = 0; i < length; ++i) top = fmax(top, in[i]);
    for (int64_t i = 0; i < length; ++i) sum += weights[i] = exp(in[i] - top);
    for (int64_t i = 0; i < length; ++i) out[i] = (float)(weights[i] / sum);
  }
}

static void run(void* device, cameo_job* jobs, size_t job_count) {
  (void)device;
  for (const cameo_job* job = jobs; job < jobs + job_count; ++job) {
    for (const cameo_call* call = job->calls; call < job->calls + job->call_count; ++call) {
      const kernel* compiled = call->kernel;
      const cameo_tensor* result = &call->outputs[0];
      const float* in = translate(call->inputs[0].data);
      float* out = translate(result->data);
      if (compiled->is_softmax) {
        softmax(in, out, row_count(result), row_length(result), translate(call->scratch));
      } else {
        swiglu(in, out, row_count(result), row_length(result), compiled->beta);
      }
    }
  }
}

/* ---- What cameo sees ---- */

static const cameo_operator kOperator = {
    .domain = "com.example",
    .name = "SwiGlu",
    .newest_opset = 1,
    .attributes = "beta",
    .infer = infer_swiglu,
    .run = run_swiglu,
};

static const cameo_executor kExecutor = {
    .name = "example",
    .open = open_device,
    .bid = bid,
    .compile = compile,
    .destroy = destroy,
    .run = run,
    .allocate = allocate,
    .release = release,
    .upload = upload,
    .download = download,
};

const cameo_plugin* cameo_plugin_entry(void) {
  static const cameo_plugin kPlugin = {CAMEO_PLUGIN_VERSION, &kExecutor, 1, &kOperator, 1};
  return &kPlugin;
}
