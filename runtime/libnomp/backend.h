/* The narrow table that each back end fills in. All work goes to one in-order queue. */
#pragma once

#include "support.h"

/* As `nomp.kernels.launch.Device`. `features` tells apart CPUs that need different code. */
struct device {
  const char *backend, *type;
  int platform, number;
  char name[256], vendor[256], driver[256], arch[32], features[128];
  long max_threads_per_block, local_memory, compute_units;
  long extra_local_memory; /* for a kernel that asks */
  bool has_double;
};

/* A place in device memory. The offset may lie outside the buffer. */
struct place {
  void *buffer;
  int64_t offset;
};

/* Memory at `place` if `bytes` is NULL. `word` holds a number, or the address that a back end works out. */
struct argument {
  struct place place;
  const void *bytes;
  size_t size;
  uint64_t word;
};

/* `pointers` has room for one per argument. Unless `seconds` is NULL, the time taken is added to it by
   the end of the next `sync`. */
struct call {
  void *function;
  struct argument *arguments;
  void **pointers;
  size_t count;
  long groups[3], local[3], local_bytes;
  double *seconds;
};

struct code {
  const char *bytes, *options, *owner; /* `owner` is the kernel's name in the cache, if it is kept there */
  size_t size;
};

struct backend {
  const char *name;
  int failure;  /* its error number */
  bool on_host; /* kernels run before `run` returns, and can use the host's memory */
  /* Fails if the driver is absent. Then `describe` takes any index below the count. */
  int (*count)(int *devices);
  int (*describe)(int index, struct device *device);
  int (*open)(int index);
  void (*close)(void);

  /* Aligned to 256 bytes. */
  int (*allocate)(size_t size, bool zeroed, void **buffer);
  void (*release)(void *buffer);
  /* Only where buffers have no addresses: let one more `release` leave the buffer as it is. */
  void (*retain)(void *buffer);
  /* Without `wait`, the host's bytes must stay as they are until the queue has drained. */
  int (*write)(struct place to, const void *from, size_t size, bool wait);
  int (*read)(void *to, struct place from, size_t size);
  int (*copy)(struct place to, struct place from, size_t size);
  /* Optional: SHARED_BYTES of host memory that kernels can use, and their place for it. */
  int (*shared)(char **host, struct place *place);

  int (*load)(const struct code *code, void **module);
  int (*function)(void *module, const char *name, void **function);
  void (*unload)(void *module);
  int (*run)(const struct call *call);
  /* Optional: follows the last call of a launch, so that its calls may be timed as one. */
  int (*end_series)(void);
  /* Optional: make a graph of what `launches` passes to `run`, without running it. It may be discarded while it runs. */
  int (*record)(int (*launches)(const void *), const void *argument, void **graph);
  int (*replay)(void *graph);
  void (*discard)(void *graph);
  int (*sync)(void);
  void *(*queue)(void);

  /* Optional: whether the program has destroyed all that the back end held. From then until the next
     `open`, `release`, `unload`, `discard` and `close` do nothing. */
  bool (*was_reset)(void);
  /* Optional: the block of device memory that the program allocated around an address. `size` is 0 if
     there is none. */
  int (*locate)(uintptr_t address, uintptr_t *start, size_t *size);
  /* Optional: the device's memory, in bytes. */
  int (*memory)(size_t *available, size_t *total);
};

/* Stands for a buffer that a reset destroyed. Any use of it is an error. */
#define LOST_BUFFER ((void *)1)

enum { SHARED_BYTES = 1 << 16 };

extern const struct backend cpu_backend, cuda_backend, opencl_backend;
/* NULL outside a session. */
extern const struct backend *backend;
extern struct device device;

int device_open(void);
/* Open the best back end after the current one, which stays open too. */
int device_open_next(void);
void device_describe(struct text *json, const struct device *described);
/* A feature of that instruction set, such as `x86-64-v3`, that this CPU does not have, or NULL. */
const char *cpu_lacks(const char *instruction_set);
/* Whether only a CUDA GPU can reach this address. It loads no driver, and serves any back end. */
bool is_cuda_device_memory(uintptr_t pointer);
/* A guess, made without loading any driver, that is false only if there is no OpenCL GPU. */
bool opencl_may_have_gpu(void);

/* Large transfers go through pinned chunks, which several threads fill or drain while the device copies.
   These calls come from those threads, so they return the driver's own status and do not `fail`. */
struct staging {
  char *pinned; /* STAGING_SLOTS chunks */
  int (*start)(int slot, char *chunk, struct place place, size_t size, bool to_device);
  int (*finish)(int slot); /* does nothing for an idle slot */
};
enum { STAGING_CHUNK = 2 << 20, STAGING_SLOTS = 24, STAGING_THRESHOLD = 16 << 20 };
int staged_transfer(const struct staging *staging, char *host, struct place place, size_t size,
                    bool to_device);

/* Fill in a table of function pointers. `names` holds their symbols in order, each ended by a NUL.
   Returns the first that is missing, or NULL. */
const char *bind_symbols(void *library, const char *names, void *table);
