/* The CUDA back end, on the driver API. It uses the device's primary context, as the CUDA runtime does,
   and a stream that is ordered with the default one, so a program can mix in its own CUDA work. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>

#include "backend.h"
#include "cuda_api.h"

#define AS_MEMBER(name, ...) int (*name)(__VA_ARGS__);
#define AS_NAME(name, ...) #name "\0"
#define AS_CONSTANT(name, value) name = value,

enum { CUDA_CONSTANTS(AS_CONSTANT) };
static struct {
  CUDA_FUNCTIONS(AS_MEMBER)
} driver;
static struct {
  CUDA_12_FUNCTIONS(AS_MEMBER)
} newer;
static struct {
  CUDA_GRAPH_FUNCTIONS(AS_MEMBER)
} graphs;
static bool has_graphs;
static const char DRIVER[] = "libcuda.so.1";

static struct {
  int device;
  void *context, *stream, *shared, *chunk_copied[STAGING_SLOTS];
  void *recording; /* the stream that launches go to while a graph is made */
  device_address shared_address;
  unsigned long long context_id; /* a reset changes it, but not the context's handle */
  struct staging staging;
  struct timer {
    void *start, *stop;
    double *seconds;
  } timers[256];
  size_t timers_running;
  bool is_timing; /* the timer after those has started */
} cuda;

static int check(int status, const char *doing) {
  if (!status)
    return 0;
  const char *cause = NULL;
  driver.cuGetErrorString(status, &cause);
  return fail(NOMP_CUDA_FAILURE, "%s (CUDA error %d in %s)", cause ? cause : "unknown cause", status, doing);
}
#define CALL(name, ...) TRY(check(driver.name(__VA_ARGS__), #name))

/* Make our context current, and return the caller's if it was another. A thread that had none keeps ours,
   as it does after a call to the CUDA runtime. */
static void *enter_context(void) {
  void *callers = NULL;
  driver.cuCtxGetCurrent(&callers);
  if (callers == cuda.context)
    return NULL;
  driver.cuCtxSetCurrent(cuda.context);
  return callers;
}

static void leave_context(void *const *callers) {
  if (*callers)
    driver.cuCtxSetCurrent(*callers);
}

/* Until the end of the block. */
#define ENTER() void *const callers __attribute__((cleanup(leave_context), unused)) = enter_context()

static int require_intact(struct place place) {
  if (place.buffer != LOST_BUFFER)
    return 0;
  return fail(NOMP_CUDA_FAILURE,
              "this data was lost when the program reset the CUDA device\nhelp: copy it back "
              "and end its mapping before `cudaDeviceReset`, and map it again afterwards");
}

static device_address address(struct place place) {
  return (uintptr_t)place.buffer + (device_address)place.offset;
}

static int cuda_count(int *devices) {
  static void *library;
  if (!library && !(library = dlopen(DRIVER, RTLD_NOW | RTLD_LOCAL)))
    return fail(NOMP_CUDA_FAILURE, "no NVIDIA driver was found (%s)", dlerror());
  const char *missing = bind_symbols(library, CUDA_FUNCTIONS(AS_NAME), &driver);
  if (missing)
    return fail(NOMP_CUDA_FAILURE, "the NVIDIA driver is too old: it lacks %s", missing);
  bind_symbols(library, CUDA_12_FUNCTIONS(AS_NAME), &newer);
  has_graphs = !bind_symbols(library, CUDA_GRAPH_FUNCTIONS(AS_NAME), &graphs);
  CALL(cuInit, 0);
  CALL(cuDeviceGetCount, devices);
  return 0;
}

static int cuda_describe(int index, struct device *gpu) {
  int handle, version, threads, shared, most_shared, units, major, minor;
  CALL(cuDeviceGet, &handle, index);
  CALL(cuDriverGetVersion, &version);
  CALL(cuDeviceGetAttribute, &threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, handle);
  CALL(cuDeviceGetAttribute, &shared, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, handle);
  CALL(cuDeviceGetAttribute, &most_shared, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, handle);
  CALL(cuDeviceGetAttribute, &units, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, handle);
  CALL(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, handle);
  CALL(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, handle);
  *gpu = (struct device){.backend = "cuda",
                         .type = "gpu",
                         .number = index,
                         .vendor = "NVIDIA",
                         .max_threads_per_block = threads,
                         .local_memory = shared,
                         .extra_local_memory = MAX(most_shared - shared, 0),
                         .compute_units = units,
                         .has_double = true};
  CALL(cuDeviceGetName, gpu->name, (int)sizeof gpu->name - 1, handle);
  snprintf(gpu->driver, sizeof gpu->driver, "%d.%d", version / 1000, version % 1000 / 10);
  snprintf(gpu->arch, sizeof gpu->arch, "sm_%d%d", major, minor);
  return 0;
}

static int cuda_open(int index) {
  CALL(cuDeviceGet, &cuda.device, index);
  CALL(cuDevicePrimaryCtxRetain, &cuda.context, cuda.device);
  ENTER();
  CALL(cuStreamCreate, &cuda.stream, CU_STREAM_DEFAULT);
  if (newer.cuCtxGetId)
    TRY(check(newer.cuCtxGetId(cuda.context, &cuda.context_id), "cuCtxGetId"));
  return 0;
}

/* The old reference to the context is never released: the program may have built on it since. */
static bool cuda_was_reset(void) {
  unsigned long long id = cuda.context_id;
  if (cuda.context && newer.cuCtxGetId &&
      (newer.cuCtxGetId(cuda.context, &id) == CUDA_ERROR_CONTEXT_IS_DESTROYED || id != cuda.context_id))
    memset(&cuda, 0, sizeof cuda);
  return !cuda.context;
}

bool is_cuda_device_memory(uintptr_t pointer) {
  void *library = dlopen(DRIVER, RTLD_NOW | RTLD_NOLOAD);
  int wanted[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED}, type = 0,
      is_managed = 0;
  if (library && !bind_symbols(library, CUDA_FUNCTIONS(AS_NAME), &driver))
    driver.cuPointerGetAttributes(COUNT(wanted), wanted, (void *[]){&type, &is_managed}, pointer);
  if (library)
    dlclose(library);
  return type == CU_MEMORYTYPE_DEVICE && !is_managed;
}

static int cuda_locate(uintptr_t pointer, uintptr_t *start, size_t *size) {
  int wanted[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                  CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                  CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  int type = 0, is_managed = 0, ordinal = 0;
  ENTER();
  CALL(cuPointerGetAttributes, COUNT(wanted), wanted, (void *[]){&type, &is_managed, &ordinal, start, size},
       pointer);
  if (!is_managed && type != CU_MEMORYTYPE_DEVICE)
    *size = 0;
  else if (!is_managed && ordinal != device.number)
    return fail(NOMP_USER_MAP_PTR_IS_INVALID,
                "this memory is on CUDA device %d, but nomp runs on device %d\nhelp: set NOMP_DEVICE=%d",
                ordinal, device.number, ordinal);
  return 0;
}

static void destroy_event(void *event) {
  if (event)
    driver.cuEventDestroy_v2(event);
}

static void cuda_close(void) {
  if (!cuda.context)
    return;
  ENTER();
  for (size_t k = 0; k < COUNT(cuda.timers); k++) {
    destroy_event(cuda.timers[k].start);
    destroy_event(cuda.timers[k].stop);
  }
  for (size_t k = 0; k < STAGING_SLOTS; k++)
    destroy_event(cuda.chunk_copied[k]);
  if (cuda.staging.pinned)
    driver.cuMemFreeHost(cuda.staging.pinned);
  if (cuda.shared)
    driver.cuMemFreeHost(cuda.shared);
  if (cuda.stream)
    driver.cuStreamDestroy_v2(cuda.stream);
  driver.cuDevicePrimaryCtxRelease_v2(cuda.device);
  memset(&cuda, 0, sizeof cuda);
}

/* An event costs as much as a short kernel, so one pair times a whole series of calls. */
static int cuda_end_series(void) {
  if (!cuda.is_timing)
    return 0;
  ENTER();
  cuda.is_timing = false;
  CALL(cuEventRecord, cuda.timers[cuda.timers_running].stop, cuda.stream);
  cuda.timers_running++;
  return 0;
}

static int cuda_sync(void) {
  TRY(cuda_end_series());
  ENTER();
  CALL(cuStreamSynchronize, cuda.stream);
  while (cuda.timers_running) {
    const struct timer *timer = &cuda.timers[--cuda.timers_running];
    float milliseconds;
    CALL(cuEventElapsedTime, &milliseconds, timer->start, timer->stop);
    *timer->seconds += 1e-3 * milliseconds;
  }
  return 0;
}

static int cuda_memory(size_t *available, size_t *total) {
  ENTER();
  CALL(cuMemGetInfo_v2, available, total);
  return 0;
}

static int cuda_allocate(size_t size, bool zeroed, void **buffer) {
  device_address memory;
  TRY(cuda_end_series()); /* allocating is not a kernel's time */
  ENTER();
  CALL(cuMemAlloc_v2, &memory, size);
  *buffer = (void *)(uintptr_t)memory;
  if (zeroed)
    CALL(cuMemsetD8Async, memory, 0, size, cuda.stream);
  return 0;
}

static void cuda_release(void *buffer) {
  if (!cuda.context)
    return;
  ENTER();
  driver.cuStreamSynchronize(cuda.stream);
  driver.cuMemFree_v2((uintptr_t)buffer);
}

static int start_chunk(int slot, char *chunk, struct place place, size_t size, bool to_device) {
  ENTER();
  TRY(to_device ? driver.cuMemcpyHtoDAsync_v2(address(place), chunk, size, cuda.stream)
                : driver.cuMemcpyDtoHAsync_v2(chunk, address(place), size, cuda.stream));
  return driver.cuEventRecord(cuda.chunk_copied[slot], cuda.stream);
}

static int finish_chunk(int slot) {
  ENTER();
  return driver.cuEventSynchronize(cuda.chunk_copied[slot]);
}

/* If memory cannot be pinned, the driver's slower copy still works. */
static bool stages(size_t size) {
  if (size < STAGING_THRESHOLD || cuda.staging.pinned)
    return size >= STAGING_THRESHOLD;
  for (size_t k = 0; k < STAGING_SLOTS; k++)
    if (!cuda.chunk_copied[k] && driver.cuEventCreate(&cuda.chunk_copied[k], CU_EVENT_DISABLE_TIMING))
      return false;
  void *pinned;
  if (driver.cuMemHostAlloc(&pinned, (size_t)STAGING_SLOTS * STAGING_CHUNK, 0))
    return false;
  cuda.staging = (struct staging){pinned, start_chunk, finish_chunk};
  return true;
}

static int cuda_write(struct place to, const void *from, size_t size, bool wait) {
  TRY(require_intact(to));
  ENTER();
  if (stages(size))
    return check(staged_transfer(&cuda.staging, (char *)from, to, size, true), "a copy to the device");
  CALL(cuMemcpyHtoDAsync_v2, address(to), from, size, cuda.stream);
  if (wait)
    CALL(cuStreamSynchronize, cuda.stream);
  return 0;
}

static int cuda_read(void *to, struct place from, size_t size) {
  TRY(require_intact(from));
  ENTER();
  if (stages(size))
    return check(staged_transfer(&cuda.staging, to, from, size, false), "a copy from the device");
  CALL(cuMemcpyDtoHAsync_v2, to, address(from), size, cuda.stream);
  CALL(cuStreamSynchronize, cuda.stream);
  return 0;
}

static int cuda_copy(struct place to, struct place from, size_t size) {
  TRY(require_intact(to));
  TRY(require_intact(from));
  ENTER();
  CALL(cuMemcpyDtoDAsync_v2, address(to), address(from), size, cuda.stream);
  return 0;
}

static int cuda_shared(char **host, struct place *place) {
  if (!cuda.shared_address) {
    TRY(cuda_end_series());
    ENTER();
    CALL(cuMemHostAlloc, &cuda.shared, SHARED_BYTES, CU_MEMHOSTALLOC_DEVICEMAP);
    CALL(cuMemHostGetDevicePointer_v2, &cuda.shared_address, cuda.shared, 0);
  }
  *host = cuda.shared;
  *place = (struct place){(void *)(uintptr_t)cuda.shared_address, 0};
  return 0;
}

static int cuda_load(const struct code *code, void **module) {
  ENTER();
  CALL(cuModuleLoadData, module, code->bytes);
  return 0;
}

static int cuda_function(void *module, const char *name, void **function) {
  ENTER();
  CALL(cuModuleGetFunction, function, module, name);
  return 0;
}

static void cuda_unload(void *module) {
  if (!cuda.context)
    return;
  ENTER();
  driver.cuModuleUnload(module);
}

static int start_timer(double *seconds) {
  if (cuda.timers_running == COUNT(cuda.timers))
    TRY(cuda_sync());
  struct timer *timer = &cuda.timers[cuda.timers_running];
  if (!timer->stop) {
    CALL(cuEventCreate, &timer->start, CU_EVENT_DEFAULT);
    CALL(cuEventCreate, &timer->stop, CU_EVENT_DEFAULT);
  }
  timer->seconds = seconds;
  CALL(cuEventRecord, timer->start, cuda.stream);
  cuda.is_timing = true;
  return 0;
}

static int cuda_run(const struct call *call) {
  const long *groups = call->groups, *local = call->local;
  if (groups[0] > INT_MAX || groups[1] > USHRT_MAX || groups[2] > USHRT_MAX)
    return fail(NOMP_LOOPY_GRIDSIZE_FAILURE, "a grid of %ld x %ld x %ld blocks is more than CUDA allows",
                groups[0], groups[1], groups[2]);
  for (size_t k = 0; k < call->count; k++) {
    struct argument *argument = &call->arguments[k];
    if (!argument->bytes) {
      TRY(require_intact(argument->place));
      argument->word = address(argument->place);
    }
    call->pointers[k] = argument->bytes ? (void *)argument->bytes : &argument->word;
  }
  ENTER();
  if (call->local_bytes) /* beyond 48 KB a kernel must ask */
    CALL(cuFuncSetAttribute, call->function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, (int)call->local_bytes);
  if (call->seconds && !cuda.is_timing && !cuda.recording)
    TRY(start_timer(call->seconds));
  CALL(cuLaunchKernel, call->function, (unsigned)groups[0], (unsigned)groups[1], (unsigned)groups[2],
       (unsigned)local[0], (unsigned)local[1], (unsigned)local[2], (unsigned)call->local_bytes,
       cuda.recording ? cuda.recording : cuda.stream, call->pointers, NULL);
  return 0;
}

static int capture(int (*launches)(const void *), const void *argument, void **graph) {
  TRY(check(graphs.cuStreamBeginCapture_v2(cuda.recording, CU_STREAM_CAPTURE_MODE_RELAXED), "cuStreamBeginCapture"));
  int status = launches(argument), ended = graphs.cuStreamEndCapture(cuda.recording, graph);
  return status ? status : check(ended, "cuStreamEndCapture");
}

/* On a stream of its own, which the program's work on the default one cannot disturb. */
static int cuda_record(int (*launches)(const void *), const void *argument, void **graph) {
  if (!has_graphs)
    return fail(NOMP_CUDA_FAILURE, "the NVIDIA driver has no graphs");
  ENTER();
  void *stream, *captured = NULL, *made = NULL;
  CALL(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  cuda.recording = stream;
  int status = capture(launches, argument, &captured);
  cuda.recording = NULL;
  status = status ? status : check(graphs.cuGraphInstantiateWithFlags(&made, captured, 0), "cuGraphInstantiate");
  if (captured)
    graphs.cuGraphDestroy(captured);
  driver.cuStreamDestroy_v2(stream);
  *graph = status ? NULL : made;
  return status;
}

static int cuda_replay(void *graph) {
  ENTER();
  return check(graphs.cuGraphLaunch(graph, cuda.stream), "cuGraphLaunch");
}

static void cuda_discard(void *graph) {
  if (!cuda.context)
    return;
  ENTER();
  graphs.cuGraphExecDestroy(graph);
}

/* The caller is about to work on the stream, and so needs its context. */
static void *cuda_queue(void) {
  driver.cuCtxSetCurrent(cuda.context);
  return cuda.stream;
}

const struct backend cuda_backend = {
    .name = "cuda",
    .failure = NOMP_CUDA_FAILURE,
    .count = cuda_count,
    .describe = cuda_describe,
    .open = cuda_open,
    .close = cuda_close,
    .allocate = cuda_allocate,
    .release = cuda_release,
    .write = cuda_write,
    .read = cuda_read,
    .copy = cuda_copy,
    .shared = cuda_shared,
    .load = cuda_load,
    .function = cuda_function,
    .unload = cuda_unload,
    .run = cuda_run,
    .end_series = cuda_end_series,
    .record = cuda_record,
    .replay = cuda_replay,
    .discard = cuda_discard,
    .sync = cuda_sync,
    .queue = cuda_queue,
    .was_reset = cuda_was_reset,
    .locate = cuda_locate,
    .memory = cuda_memory,
};
