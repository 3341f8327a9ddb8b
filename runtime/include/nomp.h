/* The public C API of libnomp. Link with -lnomp; `nomp config` prints the flags.

   Functions return NOMP_SUCCESS, or a positive error id for `nomp_get_err_no` and `nomp_get_err_str`.
   Any thread may call them. */
#ifndef NOMP_H
#define NOMP_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum { NOMP_ALLOC = 1, NOMP_TO = 2, NOMP_FROM = 4, NOMP_FREE = 8 } nomp_map_direction_t;
typedef enum { NOMP_INT = 2048, NOMP_UINT = 4096, NOMP_FLOAT = 8192, NOMP_PTR = 16384 } nomp_arg_type_t;
typedef enum { NOMP_JIT = 1 } nomp_arg_properties_t;

#define NOMP_SUCCESS 0
#define NOMP_USER_INPUT_IS_INVALID (-128)
#define NOMP_USER_MAP_PTR_IS_INVALID (-130)
#define NOMP_USER_MAP_OP_IS_INVALID (-132)
#define NOMP_USER_LOG_ID_IS_INVALID (-134)
#define NOMP_INITIALIZE_FAILURE (-256)
#define NOMP_FINALIZE_FAILURE (-258)
#define NOMP_PY_CALL_FAILURE (-384)
#define NOMP_LOOPY_CONVERSION_FAILURE (-386)
#define NOMP_LOOPY_KNL_NAME_NOT_FOUND (-388)
#define NOMP_LOOPY_CODEGEN_FAILURE (-390)
#define NOMP_LOOPY_GRIDSIZE_FAILURE (-392)
#define NOMP_CUDA_FAILURE (-512)
#define NOMP_HIP_FAILURE (-514)
#define NOMP_OPENCL_FAILURE (-516)
#define NOMP_CPU_FAILURE (-518)
#define NOMP_CACHE_MISS (-640)

/* Optional: the first other call initialises from the environment. */
int nomp_init(int argc, const char **argv);

/* Elements [start, end) of `size` bytes each, counted from `base`. */
int nomp_update(void *base, size_t start, size_t end, size_t size, nomp_map_direction_t direction);

/* Make a kernel of one `void` C function, unless `*id` is already 0 or more.

   `clauses` holds triples of strings and then NULL. For each of the `count` parameters there follow its
   name, its size as a `size_t`, its type and, if that is or-ed with NOMP_JIT, the address of its value. */
int nomp_jit(int *id, const char *source, const char **clauses, int count, ...);

/* One pointer for each parameter not marked NOMP_JIT: an array's own, or the address of a scalar. */
int nomp_run(int id, ...);

int nomp_sync(void);

/* Release all mappings, kernels and error records. Without a live init, gives NOMP_FINALIZE_FAILURE itself.
 */
int nomp_finalize(void);
int nomp_finalize_excluding_interpreter(void);

int nomp_get_err_no(unsigned id);
/* The caller frees it. NULL for an unknown id. */
char *nomp_get_err_str(unsigned id);

/* "cpu", "opencl" or "cuda". */
const char *nomp_backend(void);

/* The device's counterpart of a host pointer, or NULL if it is not mapped. It lasts until the mapping is
   freed or grows. On OpenCL it is a `cl_mem`, and NULL unless `host` is the mapping's first byte. */
void *nomp_device_ptr(const void *host);
/* The mapping's whole buffer, and the byte offset of `host` in it. */
void *nomp_device_buffer(const void *host, ptrdiff_t *offset);

/* Map `bytes` at `host` onto device memory (on OpenCL a `cl_mem`) that stays the program's to free. */
int nomp_adopt(void *host, size_t bytes, void *device_memory);

/* The `cudaStream_t` or `cl_command_queue` that kernels run on, or NULL on another back end. */
void *nomp_cuda_stream(void);
void *nomp_opencl_queue(void);

#ifdef __cplusplus
}
#endif

#endif
