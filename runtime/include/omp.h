/* The compiler's own <omp.h>. Under -fnomp-openmp, the routines about devices describe nomp's. */
#pragma GCC system_header
#include_next <omp.h>

#if defined _NOMP_OPENMP && !defined __cplusplus && !defined NOMP_OMP_H
#define NOMP_OMP_H

#include "nomp_omp.h"

/* A `target` region that the host runs has this default device, which all of its threads inherit. */
static __inline__ int nomp_omp_is_initial_device(void) {
  return omp_get_default_device() != nomp_omp_hosted_device;
}

static __inline__ int nomp_omp_get_device_num(void) {
  return nomp_omp_is_initial_device() ? nomp_omp_get_num_devices() : 0;
}

static __inline__ int nomp_omp_get_initial_device(void) { return nomp_omp_get_num_devices(); }

/* The copies are made at once, after the tasks that they depend on. */
#if defined __clang__ || __GNUC__ >= 11
static __inline__ void nomp_omp_await(int count, omp_depend_t *objects) {
  for (; count > 0; count--, objects++) {
#pragma omp task if (0) depend(depobj : *objects)
    (void)0;
  }
}

static __inline__ int nomp_omp_target_memcpy_async(void *to, const void *from, size_t bytes, size_t to_offset,
                                                   size_t from_offset, int to_device, int from_device,
                                                   int count, omp_depend_t *objects) {
  nomp_omp_await(count, objects);
  return nomp_omp_target_memcpy(to, from, bytes, to_offset, from_offset, to_device, from_device);
}

static __inline__ int nomp_omp_target_memcpy_rect_async(void *to, const void *from, size_t size, int rank,
                                                        const size_t *volume, const size_t *to_offsets,
                                                        const size_t *from_offsets, const size_t *to_shape,
                                                        const size_t *from_shape, int to_device,
                                                        int from_device, int count, omp_depend_t *objects) {
  nomp_omp_await(count, objects);
  return nomp_omp_target_memcpy_rect(to, from, size, rank, volume, to_offsets, from_offsets, to_shape,
                                     from_shape, to_device, from_device);
}
#endif

#define omp_get_num_devices nomp_omp_get_num_devices
#define omp_get_initial_device nomp_omp_get_initial_device
#define omp_get_device_num nomp_omp_get_device_num
#define omp_is_initial_device nomp_omp_is_initial_device
#define omp_get_mapped_ptr nomp_omp_get_mapped_ptr
#define omp_target_alloc nomp_omp_target_alloc
#define omp_target_free nomp_omp_target_free
#define omp_target_is_present nomp_omp_target_is_present
#define omp_target_is_accessible nomp_omp_target_is_accessible
#define omp_target_memcpy nomp_omp_target_memcpy
#define omp_target_memcpy_async nomp_omp_target_memcpy_async
#define omp_target_memcpy_rect nomp_omp_target_memcpy_rect
#define omp_target_memcpy_rect_async nomp_omp_target_memcpy_rect_async
#define omp_target_associate_ptr nomp_omp_target_associate_ptr
#define omp_target_disassociate_ptr nomp_omp_target_disassociate_ptr

#endif
