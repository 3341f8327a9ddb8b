/* The OpenCL back end. Programs are built from cached source; drivers cache the binaries themselves. */
#include <stdio.h>

#include "backend.h"
#include "opencl_api.h"
#include "settings.h"

#define AS_CONSTANT(name, value) static const unsigned name = value;
#define AS_CASE(name, value)                                                                                 \
  case value:                                                                                                \
    return #name;

OPENCL_CONSTANTS(AS_CONSTANT)
static struct opencl_functions driver;

/* A driver may queue launches without bound, and hold memory for each. */
enum { MAX_QUEUED = 4096 };

static struct found {
  void *id;
  int platform, number;
} found[256];

static struct {
  void *device, *context, *queue, *pinned_buffer, *chunk_copied[STAGING_SLOTS];
  bool rounds_correctly;
  struct staging staging;
  struct timer {
    void *event;
    double *seconds;
  } timers[256];
  size_t timers_running, queued;
} opencl;

struct function {
  void *kernel;
  bool has_run;
  struct function *next;
};

struct module {
  void *program;
  struct function *functions;
};

static const char *error_name(int status) {
  switch (status) { OPENCL_ERRORS(AS_CASE) }
  return "the driver failed";
}

static int check(int status, const char *doing) {
  return status ? fail(NOMP_OPENCL_FAILURE, "%s (OpenCL error %d in %s)", error_name(status), status, doing)
                : 0;
}
#define CALL(name, ...) TRY(check(driver.name(__VA_ARGS__), #name))
#define CREATE(result, name, ...)                                                                            \
  do {                                                                                                       \
    int create_status;                                                                                       \
    (result) = driver.name(__VA_ARGS__, &create_status);                                                     \
    TRY(check(create_status, #name));                                                                        \
  } while (0)
#define QUERY(id, what, result) CALL(clGetDeviceInfo, id, what, sizeof(result), &(result), NULL)

static int opencl_count(int *devices) {
  TRY(opencl_bind(&driver));
  void *platforms[32], *ids[COUNT(found)];
  unsigned platform_count, count;
  CALL(clGetPlatformIDs, COUNT(platforms), platforms, &platform_count);
  size_t total = 0;
  for (unsigned platform = 0; platform < MIN(platform_count, COUNT(platforms)); platform++)
    if (!driver.clGetDeviceIDs(platforms[platform], CL_DEVICE_TYPE_ALL, COUNT(ids), ids, &count))
      for (unsigned k = 0; k < count && total < COUNT(found); k++)
        found[total++] = (struct found){ids[k], (int)platform, (int)k};
  *devices = (int)total;
  return 0;
}

static int opencl_describe(int index, struct device *described) {
  void *id = found[index].id;
  uint64_t type, local_memory, doubles = 0;
  size_t group_size;
  unsigned units;
  QUERY(id, CL_DEVICE_TYPE, type);
  QUERY(id, CL_DEVICE_LOCAL_MEM_SIZE, local_memory);
  QUERY(id, CL_DEVICE_MAX_WORK_GROUP_SIZE, group_size);
  QUERY(id, CL_DEVICE_MAX_COMPUTE_UNITS, units);
  driver.clGetDeviceInfo(id, CL_DEVICE_DOUBLE_FP_CONFIG, sizeof doubles, &doubles, NULL);
  *described = (struct device){.backend = "opencl",
                               .type = type & CL_DEVICE_TYPE_GPU           ? "gpu"
                                       : type & CL_DEVICE_TYPE_CPU         ? "cpu"
                                       : type & CL_DEVICE_TYPE_ACCELERATOR ? "accelerator"
                                                                           : "default",
                               .platform = found[index].platform,
                               .number = found[index].number,
                               .max_threads_per_block = (long)group_size,
                               .local_memory = (long)local_memory,
                               .compute_units = units,
                               .has_double = doubles != 0};
  QUERY(id, CL_DEVICE_NAME, described->name);
  QUERY(id, CL_DEVICE_VENDOR, described->vendor);
  QUERY(id, CL_DRIVER_VERSION, described->driver);
  return 0;
}

static int opencl_open(int index) {
  uint64_t floats;
  opencl.device = found[index].id;
  QUERY(opencl.device, CL_DEVICE_SINGLE_FP_CONFIG, floats);
  opencl.rounds_correctly = floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
  CREATE(opencl.context, clCreateContext, NULL, 1, &opencl.device, NULL, NULL);
  CREATE(opencl.queue, clCreateCommandQueue, opencl.context, opencl.device,
         settings.profile || settings.profile_json || settings.trace ? CL_QUEUE_PROFILING_ENABLE : 0);
  return 0;
}

static void opencl_close(void) {
  if (opencl.staging.pinned)
    driver.clEnqueueUnmapMemObject(opencl.queue, opencl.pinned_buffer, opencl.staging.pinned, 0, NULL, NULL);
  if (opencl.queue) {
    driver.clFinish(opencl.queue);
    driver.clReleaseCommandQueue(opencl.queue);
  }
  if (opencl.pinned_buffer)
    driver.clReleaseMemObject(opencl.pinned_buffer);
  if (opencl.context)
    driver.clReleaseContext(opencl.context);
  memset(&opencl, 0, sizeof opencl);
}

static int opencl_sync(void) {
  CALL(clFinish, opencl.queue);
  opencl.queued = 0;
  while (opencl.timers_running) {
    const struct timer *timer = &opencl.timers[--opencl.timers_running];
    uint64_t start, end;
    CALL(clGetEventProfilingInfo, timer->event, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL);
    CALL(clGetEventProfilingInfo, timer->event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL);
    *timer->seconds += 1e-9 * (double)(end - start);
    driver.clReleaseEvent(timer->event);
  }
  return 0;
}

static int opencl_allocate(size_t size, bool zeroed, void **buffer) {
  static const uint32_t zero;
  CREATE(*buffer, clCreateBuffer, opencl.context, CL_MEM_READ_WRITE, size, NULL);
  int status = 0;
  if (zeroed)
    status = driver.clEnqueueFillBuffer(opencl.queue, *buffer, &zero, sizeof zero, 0, size, 0, NULL, NULL);
  if (status)
    driver.clReleaseMemObject(*buffer);
  return check(status, "clEnqueueFillBuffer");
}

static void opencl_release(void *buffer) { driver.clReleaseMemObject(buffer); }

static void opencl_retain(void *buffer) { driver.clRetainMemObject(buffer); }

static int start_chunk(int slot, char *chunk, struct place place, size_t size, bool to_device) {
  size_t offset = (size_t)place.offset;
  void **event = &opencl.chunk_copied[slot];
  TRY(to_device ? driver.clEnqueueWriteBuffer(opencl.queue, place.buffer, false, offset, size, chunk, 0, NULL,
                                              event)
                : driver.clEnqueueReadBuffer(opencl.queue, place.buffer, false, offset, size, chunk, 0, NULL,
                                             event));
  return driver.clFlush(opencl.queue);
}

static int finish_chunk(int slot) {
  void **event = &opencl.chunk_copied[slot];
  if (!*event)
    return 0;
  int status = driver.clWaitForEvents(1, event);
  driver.clReleaseEvent(*event);
  *event = NULL;
  return status;
}

/* GPU drivers pin a mapped buffer that they allocated on the host. Without one, their own copy works. */
static bool stages(size_t size) {
  if (size < STAGING_THRESHOLD || strcmp(device.type, "gpu"))
    return false;
  size_t bytes = (size_t)STAGING_SLOTS * STAGING_CHUNK;
  if (!opencl.pinned_buffer && (opencl.pinned_buffer = driver.clCreateBuffer(
                                    opencl.context, CL_MEM_ALLOC_HOST_PTR, bytes, NULL, NULL)))
    opencl.staging =
        (struct staging){driver.clEnqueueMapBuffer(opencl.queue, opencl.pinned_buffer, true,
                                                   CL_MAP_READ | CL_MAP_WRITE, 0, bytes, 0, NULL, NULL, NULL),
                         start_chunk, finish_chunk};
  return opencl.staging.pinned;
}

static int opencl_write(struct place to, const void *from, size_t size, bool wait) {
  if (stages(size))
    return check(staged_transfer(&opencl.staging, (char *)from, to, size, true), "a copy to the device");
  CALL(clEnqueueWriteBuffer, opencl.queue, to.buffer, wait, (size_t)to.offset, size, from, 0, NULL, NULL);
  return 0;
}

static int opencl_read(void *to, struct place from, size_t size) {
  if (stages(size))
    return check(staged_transfer(&opencl.staging, to, from, size, false), "a copy from the device");
  CALL(clEnqueueReadBuffer, opencl.queue, from.buffer, true, (size_t)from.offset, size, to, 0, NULL, NULL);
  return 0;
}

static int opencl_copy(struct place to, struct place from, size_t size) {
  CALL(clEnqueueCopyBuffer, opencl.queue, from.buffer, to.buffer, (size_t)from.offset, (size_t)to.offset,
       size, 0, NULL, NULL);
  return 0;
}

static int report_build_failure(void *program, int status) {
  size_t size = 0;
  driver.clGetProgramBuildInfo(program, opencl.device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
  char *log = allocate(size + 1, 1);
  driver.clGetProgramBuildInfo(program, opencl.device, CL_PROGRAM_BUILD_LOG, size, log, NULL);
  status = fail(NOMP_OPENCL_FAILURE, "the OpenCL compiler rejected the kernel (error %d):\n%s", status, log);
  free(log);
  driver.clReleaseProgram(program);
  return status;
}

static int opencl_load(const struct code *code, void **module) {
  void *program;
  CREATE(program, clCreateProgramWithSource, opencl.context, 1, &code->bytes, &code->size);
  char *options = formatted(
      "%s %s %s", strstr(code->options, "-Werror") ? "" : "-w",
      opencl.rounds_correctly ? "-cl-fp32-correctly-rounded-divide-sqrt" : "", code->options);
  int status = driver.clBuildProgram(program, 1, &opencl.device, options, NULL, NULL);
  free(options);
  if (status)
    return report_build_failure(program, status);
  struct module *built = allocate(1, sizeof *built);
  built->program = program;
  *module = built;
  return 0;
}

static int opencl_function(void *module, const char *name, void **function) {
  struct module *owner = module;
  void *kernel;
  CREATE(kernel, clCreateKernel, owner->program, name);
  struct function *created = allocate(1, sizeof *created);
  *created = (struct function){.kernel = kernel, .next = owner->functions};
  *function = owner->functions = created;
  return 0;
}

static void opencl_unload(void *module) {
  struct module *owner = module;
  for (struct function *function = owner->functions, *next; function; function = next) {
    next = function->next;
    driver.clReleaseKernel(function->kernel);
    free(function);
  }
  driver.clReleaseProgram(owner->program);
  free(owner);
}

static int opencl_run(const struct call *call) {
  struct function *function = call->function;
  unsigned position = 0;
  for (size_t k = 0; k < call->count; k++) {
    const struct argument *argument = &call->arguments[k];
    if (argument->bytes) {
      CALL(clSetKernelArg, function->kernel, position++, argument->size, argument->bytes);
    } else {
      CALL(clSetKernelArg, function->kernel, position++, sizeof(void *), &argument->place.buffer);
      CALL(clSetKernelArg, function->kernel, position++, sizeof(int64_t), &argument->place.offset);
    }
  }
  size_t global[3], local[3];
  for (int axis = 0; axis < 3; axis++) {
    local[axis] = (size_t)call->local[axis];
    if (__builtin_mul_overflow(call->groups[axis], local[axis], &global[axis]))
      return fail(NOMP_LOOPY_GRIDSIZE_FAILURE, "%ld work groups are too many", call->groups[axis]);
  }
  if (opencl.timers_running == COUNT(opencl.timers))
    TRY(opencl_sync());
  struct timer *timer = &opencl.timers[opencl.timers_running];
  CALL(clEnqueueNDRangeKernel, opencl.queue, function->kernel, 3, NULL, global, local, 0, NULL,
       call->seconds ? &timer->event : NULL);
  timer->seconds = call->seconds;
  opencl.timers_running += call->seconds != NULL;
  if (function->has_run && ++opencl.queued < MAX_QUEUED)
    return 0;
  /* PoCL compiles on another thread at the first launch, and crashes if the program exits meanwhile. */
  function->has_run = true;
  return opencl_sync();
}

static void *opencl_queue(void) { return opencl.queue; }

const struct backend opencl_backend = {
    .name = "opencl",
    .failure = NOMP_OPENCL_FAILURE,
    .count = opencl_count,
    .describe = opencl_describe,
    .open = opencl_open,
    .close = opencl_close,
    .allocate = opencl_allocate,
    .release = opencl_release,
    .retain = opencl_retain,
    .write = opencl_write,
    .read = opencl_read,
    .copy = opencl_copy,
    .load = opencl_load,
    .function = opencl_function,
    .unload = opencl_unload,
    .run = opencl_run,
    .sync = opencl_sync,
    .queue = opencl_queue,
};
