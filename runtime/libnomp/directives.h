/* What the files behind OpenACC and OpenMP directives share. Callers hold the session's lock. */
#pragma once

#include "kernels.h"
#include "session.h"
#include "settings.h"

/* As the `nomp_data_` functions. */
int data_enter(const struct nomp_item *items, int count);
int data_exit(const struct nomp_item *items, int count);
int data_update(const struct nomp_item *items, int count);

/* The range of a region's k-th piece, if it has that many. */
bool region_piece(const struct nomp_region *region, size_t k, struct range *range);

static inline struct range item_bytes(const struct nomp_item *item) {
  return range_from((uintptr_t)item->base, 0, (int64_t)item->size);
}

/* For a mapping that is written in ways that NOMP_CHECK cannot follow. */
static inline void forgo_checks(struct mapping *mapping) { mapping->exposed |= settings.check; }

/* The arguments of `nomp_directive_launch`. */
struct directive_launch {
  struct kernel *kernel;
  const void *const *arguments;
  const unsigned long long *sizes;
  int launching, *ran;
  double work; /* as in economy.h, or 0 */
};

/* members.c */

extern bool members_are_mapped;
/* After `kernel_derive_ranges`: call `run` with each struct, from parameter `k` on, in one mapping. */
int with_whole_structs(const struct directive_launch *launch, size_t k,
                       int (*run)(const struct directive_launch *));

/* openmp.c */

/* Under `requires unified_shared_memory`, when OpenMP makes no device copies. */
extern bool memory_is_unified;
extern struct declared {
  struct nomp_item item;
  char *initial; /* NULL for zeros */
  struct declared *next;
} *declared_variables;

/* hosted.c */

/* Held while the host runs a `target` region, and taken before the session's lock. */
void target_lock(void);
void target_unlock(void);

/* As IN_SESSION, once no other thread has device data in the host's place. */
#define IN_TURN(file, line, call)                                                                            \
  do {                                                                                                       \
    target_lock();                                                                                           \
    IN_SESSION(file, line, call);                                                                            \
    target_unlock();                                                                                         \
  } while (0)

/* host_copies.c */

extern bool openmp_has_mappings;
void openmp_owns(struct mapping *mapping);

static inline bool is_blank(const struct mapping *mapping) {
  return mapping->openmp.is_owner && !mapping->exposed && mapping->version == mapping->openmp.blank;
}

int fill_blank_copies(void);
void note_host_use(struct mapping *mapping, const char *file, int line, const char *label, bool reads,
                   bool writes);
void note_device_use(struct mapping *mapping, const char *file, int line, const char *label);
/* The same for all that a kernel reads. */
void note_reads(const struct kernel *kernel, const void *const *arguments);
/* Frees the message. */
void warn_once(const char *file, int line, char *message);
/* After `kernel_derive_ranges`. `declared` is the size of a declared array, or 0. */
struct range parameter_reach(const struct kernel *kernel, size_t k, uintptr_t pointer, size_t declared);
int hide_device_copies(struct kernel *kernel, const void *const *arguments, const unsigned long long *sizes,
                       struct hidden **hidden);

/* windows.c */

/* The device address of a mapped host address, or 0. */
int window_address(uintptr_t host, uintptr_t *address);
/* For one launch, open windows onto the arguments that lie in memory from `cudaMalloc` and its kin. They
   cannot last, since the program may free that memory at any time. */
int borrow_device_memory(struct kernel *kernel, const void *const *arguments);
void return_device_memory(void);
/* Whether the program holds a device pointer, and so may use device memory behind the queue's back. */
extern bool windows_are_open;
/* A pointer or an index that the host loads for a kernel. `value` starts as 0. */
int load_word(struct range range, size_t holder, bool may_be_borrowed, unsigned long *value);
