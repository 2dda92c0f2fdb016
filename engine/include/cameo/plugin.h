/* What a plug-in gives cameo: executors for other hardware, and operators of its own. See docs/plugins.md.
 *
 * A plug-in is a shared library that defines cameo_plugin_entry(). It links nothing of cameo's, and is never unloaded.
 * Any of its functions may be called on any thread, several at once. What they are given lasts only until they return.
 */
#ifndef CAMEO_PLUGIN_H
#define CAMEO_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
/* NOLINTBEGIN(modernize-use-using): this is C */

/* cameo loads plug-ins of its own version and all earlier ones, and shows each the interface that it was built for. */
#define CAMEO_PLUGIN_VERSION 1
#define CAMEO_MAX_RANK 16

/* ---- Results ---- */

typedef enum cameo_status {
  CAMEO_OK,
  CAMEO_DECLINED, /* it does not do this; only from bid(), infer() and open() */
  CAMEO_INVALID,  /* the model or the request is at fault */
  CAMEO_OUT_OF_MEMORY,
  CAMEO_FAILED /* the plug-in or its device is at fault */
} cameo_status;

/* With any status but CAMEO_OK, the cause. Users read it. */
typedef struct cameo_message {
  char text[512];
} cameo_message;

/* ---- Nodes: what is known when a model loads ---- */

/* ONNX's numbers for element types. Operators also meet its other numeric types. */
enum {
  CAMEO_FLOAT32 = 1,
  CAMEO_UINT8 = 2,
  CAMEO_INT8 = 3,
  CAMEO_UINT16 = 4,
  CAMEO_INT16 = 5,
  CAMEO_INT32 = 6,
  CAMEO_INT64 = 7,
  CAMEO_BOOL = 9,
  CAMEO_FLOAT16 = 10,
  CAMEO_FLOAT64 = 11,
  CAMEO_UINT32 = 12,
  CAMEO_UINT64 = 13,
  CAMEO_BFLOAT16 = 16
};

/* A size of 0 or more is itself. A negative one is a name for a number that only a request will tell: compute with it
 * through its node. */
typedef int64_t cameo_size;

typedef enum cameo_arithmetic {
  CAMEO_ADD,
  CAMEO_SUBTRACT,
  CAMEO_MULTIPLY,
  CAMEO_DIVIDE, /* rounds down; by 0 it gives 0 */
  CAMEO_MIN,
  CAMEO_MAX,
  CAMEO_AGREE /* gives `a`; in infer(), it also refuses any request for which `b` differs */
} cameo_arithmetic;

typedef struct cameo_value {
  int32_t dtype; /* 0 for an optional input that was left out */
  int32_t rank;
  cameo_size shape[CAMEO_MAX_RANK];
  const void* elements; /* of a constant that has at most 65,536, dense; else null */
} cameo_value;

/* A list, in whichever of the three is not null. A single value is a list of one. */
typedef struct cameo_attribute {
  const char* name;
  size_t count;
  const int64_t* ints;
  const double* floats;
  const char* const* texts;
} cameo_attribute;

/* The least that the user allows float32 products to be computed in. */
typedef enum cameo_precision {
  CAMEO_PRECISION_F32,
  CAMEO_PRECISION_TF32,
  CAMEO_PRECISION_BF16,
  CAMEO_PRECISION_INT8
} cameo_precision;

typedef struct cameo_node {
  const char* domain; /* "cameo" for the ops that docs/plugins.md lists, else that of a plug-in's operator */
  const char* op;
  int64_t opset; /* the version of the domain */
  cameo_precision precision;
  const cameo_attribute* attributes;
  size_t attribute_count;
  const cameo_value* inputs;
  size_t input_count;
  const cameo_value* outputs; /* null in infer() */
  size_t output_count;
  cameo_size (*compute)(const struct cameo_node* node, cameo_size a, cameo_arithmetic arithmetic, cameo_size b);
} cameo_node;

/* ---- Calls: what is known when a request runs ---- */

/* Strides count elements. Where they need not be dense, they may be zero or negative. */
typedef struct cameo_tensor {
  int32_t dtype;
  int32_t rank;
  const int64_t* shape;
  const int64_t* strides;
  void* data;
} cameo_tensor;

/* One node's operands for one request. Inputs may be empty, but there is no call when all outputs are. */
typedef struct cameo_call {
  void* kernel; /* from compile() */
  const cameo_tensor* inputs;
  size_t input_count;
  const cameo_tensor* outputs;
  size_t output_count;
  const int64_t* sizes; /* an op's numbers that may differ between requests, such as its padding */
  size_t size_count;
  void* scratch;
} cameo_call;

/* ---- Operators ---- */

/* An operator that ONNX files may use. It must give the same results for the same inputs. */
typedef struct cameo_operator {
  const char* domain;
  const char* name;
  int64_t newest_opset;
  const char* attributes; /* all that it understands, between spaces; a node with any other is refused */

  /* The shape rule: sets the dtype, rank and shape of each output. */
  cameo_status (*infer)(const cameo_node* node, cameo_value* outputs, cameo_message* message);

  /* Runs it on dense tensors in host memory. Of the node, only the names, opset and attributes are set. */
  cameo_status (*run)(const cameo_node* node, const cameo_call* call, cameo_message* message);
} cameo_operator;

/* ---- Executors ---- */

typedef struct cameo_device {
  void* handle;          /* what the executor's other functions get */
  char description[128]; /* such as the product's name */
  int32_t is_gpu;
  uint64_t memory_bytes; /* how much cameo may allocate */
  double copy_seconds;   /* for a copy of one byte to or from the host */
  double copy_bytes_per_second;
} cameo_device;

typedef struct cameo_bid {
  double cost;              /* its time as a share of the cpu's: 0.1 is ten times as fast */
  cameo_size scratch_bytes; /* device memory for the length of a call */
  int32_t takes_strides;    /* if 0, all operands are dense */
} cameo_bid;

/* Consecutive steps of one request. */
typedef struct cameo_job {
  const cameo_call* calls;
  size_t call_count;
  cameo_status status; /* CAMEO_OK to begin with; set this and the two below if a call fails */
  size_t failed_call;
  cameo_message message;
} cameo_job;

typedef struct cameo_executor {
  const char* name; /* for --device */

  /* Called once for each device that is used. They are numbered from 0. */
  cameo_status (*open)(int32_t number, cameo_device* device, cameo_message* message);

  /* Offers to run the node, or declines it. */
  cameo_status (*bid)(void* device, const cameo_node* node, cameo_bid* bid, cameo_message* message);
  cameo_status (*compile)(void* device, const cameo_node* node, void** kernel, cameo_message* message);
  void (*destroy)(void* device, void* kernel);

  /* Runs each job's calls in order, and returns when all are done. The jobs are independent. */
  void (*run)(void* device, cameo_job* jobs, size_t job_count);

  /* cameo adds offsets to these addresses but never reads through them, so they may be made up. Each is a multiple of
   * 64. `bytes` is never 0, and a copy is done when it returns. */
  cameo_status (*allocate)(void* device, size_t bytes, void** address, cameo_message* message);
  void (*release)(void* device, void* address);
  cameo_status (*upload)(void* device, void* to, const void* from, size_t bytes, cameo_message* message);
  cameo_status (*download)(void* device, void* to, const void* from, size_t bytes, cameo_message* message);
} cameo_executor;

/* ---- The plug-in ---- */

typedef struct cameo_plugin {
  int32_t version; /* CAMEO_PLUGIN_VERSION */
  const cameo_executor* executors;
  size_t executor_count;
  const cameo_operator* operators;
  size_t operator_count;
} cameo_plugin;

/* The result, and all that it points to, must last. */
__attribute__((visibility("default"))) const cameo_plugin* cameo_plugin_entry(void);

/* NOLINTEND(modernize-use-using) */
#ifdef __cplusplus
}
#endif
#endif /* CAMEO_PLUGIN_H */
