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
  int device;
  void *context, *stream, *shared, *chunk_copied[STAGING_SLOTS];
  device_address shared_address;
  struct staging staging;
  struct timer {
    void *start, *stop;
    double *seconds;
  } timers[256];
  size_t timers_running;
} cuda;

static int check(int status, const char *doing) {
  if (!status)
    return 0;
  const char *cause = NULL;
  driver.cuGetErrorString(status, &cause);
  return fail(NOMP_CUDA_FAILURE, "%s (CUDA error %d in %s)", cause ? cause : "unknown cause", status, doing);
}
#define CALL(name, ...) TRY(check(driver.name(__VA_ARGS__), #name))
/* The context is per thread, and the program may have changed it. */
#define ENTER() CALL(cuCtxSetCurrent, cuda.context)

static device_address address(struct place place) {
  return (uintptr_t)place.buffer + (device_address)place.offset;
}

static int cuda_count(int *devices) {
  static void *library;
  if (!library && !(library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL)))
    return fail(NOMP_CUDA_FAILURE, "no NVIDIA driver was found (%s)", dlerror());
  const char *missing = bind_symbols(library, CUDA_FUNCTIONS(AS_NAME), &driver);
  if (missing)
    return fail(NOMP_CUDA_FAILURE, "the NVIDIA driver is too old: it lacks %s", missing);
  CALL(cuInit, 0);
  CALL(cuDeviceGetCount, devices);
  return 0;
}

static int cuda_describe(int index, struct device *gpu) {
  int handle, version, threads, shared, units, major, minor;
  CALL(cuDeviceGet, &handle, index);
  CALL(cuDriverGetVersion, &version);
  CALL(cuDeviceGetAttribute, &threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, handle);
  CALL(cuDeviceGetAttribute, &shared, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, handle);
  CALL(cuDeviceGetAttribute, &units, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, handle);
  CALL(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, handle);
  CALL(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, handle);
  *gpu = (struct device){.backend = "cuda",
                         .type = "gpu",
                         .number = index,
                         .vendor = "NVIDIA",
                         .max_threads_per_block = threads,
                         .local_memory = shared,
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
  return 0;
}

static void destroy_event(void *event) {
  if (event)
    driver.cuEventDestroy_v2(event);
}

static void cuda_close(void) {
  if (!cuda.context)
    return;
  driver.cuCtxSetCurrent(cuda.context);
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

static int cuda_sync(void) {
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

static int cuda_allocate(size_t size, bool zeroed, void **buffer) {
  device_address memory;
  ENTER();
  CALL(cuMemAlloc_v2, &memory, size);
  *buffer = (void *)(uintptr_t)memory;
  if (zeroed)
    CALL(cuMemsetD8Async, memory, 0, size, cuda.stream);
  return 0;
}

static void cuda_release(void *buffer) {
  driver.cuCtxSetCurrent(cuda.context);
  driver.cuStreamSynchronize(cuda.stream);
  driver.cuMemFree_v2((uintptr_t)buffer);
}

static int start_chunk(int slot, char *chunk, struct place place, size_t size, bool to_device) {
  TRY(driver.cuCtxSetCurrent(cuda.context));
  TRY(to_device ? driver.cuMemcpyHtoDAsync_v2(address(place), chunk, size, cuda.stream)
                : driver.cuMemcpyDtoHAsync_v2(chunk, address(place), size, cuda.stream));
  return driver.cuEventRecord(cuda.chunk_copied[slot], cuda.stream);
}

static int finish_chunk(int slot) {
  TRY(driver.cuCtxSetCurrent(cuda.context));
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
  ENTER();
  if (stages(size))
    return check(staged_transfer(&cuda.staging, (char *)from, to, size, true), "a copy to the device");
  CALL(cuMemcpyHtoDAsync_v2, address(to), from, size, cuda.stream);
  if (wait)
    CALL(cuStreamSynchronize, cuda.stream);
  return 0;
}

static int cuda_read(void *to, struct place from, size_t size) {
  ENTER();
  if (stages(size))
    return check(staged_transfer(&cuda.staging, to, from, size, false), "a copy from the device");
  CALL(cuMemcpyDtoHAsync_v2, to, address(from), size, cuda.stream);
  CALL(cuStreamSynchronize, cuda.stream);
  return 0;
}

static int cuda_copy(struct place to, struct place from, size_t size) {
  ENTER();
  CALL(cuMemcpyDtoDAsync_v2, address(to), address(from), size, cuda.stream);
  return 0;
}

static int cuda_shared(char **host, struct place *place) {
  if (!cuda.shared_address) {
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
  CALL(cuModuleGetFunction, function, module, name);
  return 0;
}

static void cuda_unload(void *module) {
  driver.cuCtxSetCurrent(cuda.context);
  driver.cuModuleUnload(module);
}

static int start_timer(double *seconds, struct timer **timer) {
  if (cuda.timers_running == COUNT(cuda.timers))
    TRY(cuda_sync());
  *timer = &cuda.timers[cuda.timers_running];
  if (!(*timer)->stop) {
    CALL(cuEventCreate, &(*timer)->start, CU_EVENT_DEFAULT);
    CALL(cuEventCreate, &(*timer)->stop, CU_EVENT_DEFAULT);
  }
  (*timer)->seconds = seconds;
  CALL(cuEventRecord, (*timer)->start, cuda.stream);
  return 0;
}

static int cuda_run(const struct call *call) {
  const long *groups = call->groups, *local = call->local;
  if (groups[0] > INT_MAX || groups[1] > USHRT_MAX || groups[2] > USHRT_MAX)
    return fail(NOMP_LOOPY_GRIDSIZE_FAILURE, "a grid of %ld x %ld x %ld blocks is more than CUDA allows",
                groups[0], groups[1], groups[2]);
  for (size_t k = 0; k < call->count; k++) {
    struct argument *argument = &call->arguments[k];
    if (!argument->bytes)
      argument->word = address(argument->place);
    call->pointers[k] = argument->bytes ? (void *)argument->bytes : &argument->word;
  }
  ENTER();
  struct timer *timer = NULL;
  if (call->seconds)
    TRY(start_timer(call->seconds, &timer));
  CALL(cuLaunchKernel, call->function, (unsigned)groups[0], (unsigned)groups[1], (unsigned)groups[2],
       (unsigned)local[0], (unsigned)local[1], (unsigned)local[2], 0, cuda.stream, call->pointers, NULL);
  if (timer) {
    CALL(cuEventRecord, timer->stop, cuda.stream);
    cuda.timers_running++;
  }
  return 0;
}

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
    .sync = cuda_sync,
    .queue = cuda_queue,
};
