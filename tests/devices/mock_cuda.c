/* A CUDA driver with one GPU, whose memory is the host's and whose kernels do nothing. MOCK_ARCH is the
   compute capability, as 90, and MOCK_DRIVER the version, as 12040. It prints each module that it loads. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *current;
static int context;
static double *pinned;

static int setting(const char *name) { return atoi(getenv(name)); }

int cuDriverGetVersion(int *version) { return *version = setting("MOCK_DRIVER"), 0; }
int cuDeviceGetCount(int *count) { return *count = getenv("MOCK_GPUS") ? setting("MOCK_GPUS") : 1, 0; }
int cuDeviceGet(int *device, int index) { return *device = index, 0; }
int cuDeviceGetName(char *name, int size, int device) { return snprintf(name, size, "mock %d", device), 0; }

int cuDeviceGetAttribute(int *value, int attribute, int device) {
  int arch = setting("MOCK_ARCH");
  *value = attribute == 75 ? arch / 10 : attribute == 76 ? arch % 10 : attribute == 8 ? 48 << 10 : 1024;
  return 0;
}

int cuDevicePrimaryCtxRetain(void **result, int device) { return *result = &context, 0; }
int cuCtxGetCurrent(void **result) { return *result = current, 0; }
int cuCtxSetCurrent(void *wanted) { return current = wanted, 0; }
int cuMemAlloc_v2(void **memory, size_t size) { return *memory = malloc(size), 0; }
int cuMemFree_v2(void *memory) { return free(memory), 0; }
int cuMemHostAlloc(void **memory, size_t size) { return *memory = pinned = calloc(size, 1), 0; }
int cuMemHostGetDevicePointer_v2(void **address, void *memory) { return *address = memory, 0; }
int cuMemFreeHost(void *memory) { return free(memory), 0; }
int cuMemsetD8Async(void *memory, unsigned char byte, size_t size) { return memset(memory, byte, size), 0; }
int cuMemGetInfo_v2(size_t *available, size_t *total) { return *available = *total = (size_t)1 << 34, 0; }
int cuMemcpyHtoDAsync_v2(void *to, void *from, size_t size) { return memcpy(to, from, size), 0; }
int cuMemcpyDtoHAsync_v2(void *to, void *from, size_t size) { return memcpy(to, from, size), 0; }
int cuMemcpyHtoD_v2(void *to, void *from, size_t size) { return memcpy(to, from, size), 0; }
int cuMemcpyDtoH_v2(void *to, void *from, size_t size) { return memcpy(to, from, size), 0; }

int cuModuleLoadData(void **module, const char *image) {
  fprintf(stderr, "loaded %s\n", image);
  return *module = &context, 0;
}

/* A graph is the number of its launches. With MOCK_COUNTS, a wait prints how many have run, and how. */
static long direct, replayed, captured;
static void *capturing;

int cuStreamCreate(void **stream, unsigned flags) { return *stream = malloc(1), 0; }
int cuStreamBeginCapture_v2(void *stream, int mode) { return capturing = stream, captured = 0, 0; }
int cuStreamEndCapture(void *stream, long *graph) { return capturing = NULL, *graph = captured, 0; }
int cuGraphInstantiateWithFlags(long *made, long graph) { return *made = graph, !!getenv("MOCK_NO_GRAPHS"); }
int cuGraphLaunch(long graph, void *stream) { return replayed += graph, 0; }

int cuStreamSynchronize(void *stream) {
  if (getenv("MOCK_COUNTS") && direct + replayed)
    printf("%ld %ld\n", direct, replayed);
  return direct = replayed = 0;
}

/* With MOCK_LAUNCHES, it prints its sizes and the double that its first parameter points at.
   With MOCK_SUMS, it adds one to the first double of pinned memory. */
int cuLaunchKernel(void *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                   unsigned bz, unsigned shared, void *stream, double ***parameters, void **extra) {
  if (getenv("MOCK_LAUNCHES"))
    fprintf(stderr, "launched %u %u %u on %g\n", gx * bx, gy * by, gz * bz, **parameters[0]);
  if (getenv("MOCK_SUMS") && pinned)
    ++*pinned;
  ++*(capturing && stream == capturing ? &captured : &direct);
  return !current || extra;
}

#define SUCCEEDS(name)                                                                                       \
  int name(void) { return 0; }
#define FAILS(name)                                                                                          \
  int name(void) { return 1; }

SUCCEEDS(cuInit)
SUCCEEDS(cuGetErrorString)
SUCCEEDS(cuDevicePrimaryCtxRelease_v2)
SUCCEEDS(cuGraphDestroy)
SUCCEEDS(cuGraphExecDestroy)
SUCCEEDS(cuStreamDestroy_v2)
SUCCEEDS(cuEventCreate)
SUCCEEDS(cuEventRecord)
SUCCEEDS(cuEventSynchronize)
SUCCEEDS(cuEventElapsedTime)
SUCCEEDS(cuEventDestroy_v2)
SUCCEEDS(cuPointerGetAttributes)
SUCCEEDS(cuModuleGetFunction)
SUCCEEDS(cuFuncSetAttribute)
SUCCEEDS(cuModuleUnload)
FAILS(cuMemcpyDtoDAsync_v2)
