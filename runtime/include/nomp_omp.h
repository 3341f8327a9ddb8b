/* OpenMP's device routines for nomp's device. Programs call them by their usual names, through <omp.h>. */
#ifndef NOMP_OMP_ROUTINES_H
#define NOMP_OMP_ROUTINES_H

#include <stddef.h>

enum { nomp_omp_hosted_device = 0x6e6f6d70 };

int nomp_omp_get_num_devices(void);
void *nomp_omp_get_mapped_ptr(const void *host, int device);
void *nomp_omp_target_alloc(size_t bytes, int device);
void nomp_omp_target_free(void *address, int device);
int nomp_omp_target_is_present(const void *host, int device);
int nomp_omp_target_is_accessible(const void *host, size_t bytes, int device);
int nomp_omp_target_memcpy(void *to, const void *from, size_t bytes, size_t to_offset, size_t from_offset,
                           int to_device, int from_device);
int nomp_omp_target_memcpy_rect(void *to, const void *from, size_t size, int rank, const size_t *volume,
                                const size_t *to_offsets, const size_t *from_offsets, const size_t *to_shape,
                                const size_t *from_shape, int to_device, int from_device);
int nomp_omp_target_associate_ptr(const void *host, const void *address, size_t bytes, size_t offset,
                                  int device);
int nomp_omp_target_disassociate_ptr(const void *host, int device);

#endif
