/* OpenMP's devices, its `declare target` variables and its device routines.

   nomp's device is number 0, and the host comes after it. */
#include <errno.h>
#include <limits.h>
#include <strings.h>

#include "directives.h"
#pragma GCC visibility push(default)
#include "nomp_omp.h"
#include "openacc.h"
#pragma GCC visibility pop

enum { INITIAL_DEVICE = -1 }; /* `omp_initial_device` */

bool memory_is_unified;
struct declared *declared_variables;

void nomp_omp_unify_memory(void) { memory_is_unified = true; }

static bool is_disabled;

/* As the specification says, later changes to the environment do not count. */
__attribute__((constructor)) static void read_environment(void) {
  const char *offload = getenv("OMP_TARGET_OFFLOAD");
  is_disabled = offload && !strcasecmp(offload, "disabled");
}

int nomp_omp_get_num_devices(void) { return !is_disabled; }

static bool is_host(int number) { return number == INITIAL_DEVICE || number == nomp_omp_get_num_devices(); }

static bool is_device(int number) { return !number && nomp_omp_get_num_devices(); }

/* This runs before `main`, when the device is not yet chosen, so it only keeps the initial values. */
void nomp_omp_declare(const struct nomp_item *items, int count) {
  session_lock();
  for (const struct nomp_item *item = items; item < items + count; item++) {
    const struct declared *known = declared_variables;
    while (known && known->item.base != item->base)
      known = known->next;
    if (known || !item->size)
      continue;
    struct declared *variable = allocate(1, sizeof *variable);
    *variable = (struct declared){*item, NULL, declared_variables};
    variable->item.label = formatted("%s", item->label);
    if (item->action & nomp_to)
      variable->initial = memcpy(allocate(item->size, 1), (const void *)item->base, item->size);
    declared_variables = variable;
  }
  session_unlock();
}

static int map_declared(const struct declared *variable) {
  const struct nomp_item *item = &variable->item;
  struct range range = item_bytes(item);
  struct mapping *mapping;
  if (!(item->action & nomp_allocates) || memory_is_unified || mapping_holding(range) ||
      mapping_overlapping(range))
    return 0;
  TRY(mapping_create(item->label, range, !variable->initial, &mapping));
  mapping_link(mapping, range.start);
  openmp_owns(mapping);
  mapping->structured = 1; /* nothing ends it */
  mapping->openmp.holds_pointers = item->action & nomp_is_pointer;
  mapping->openmp.declared = variable;
  mapping->openmp.agreed = ++mapping->version;
  forgo_checks(mapping);
  return variable->initial ? device_write(mapping->first, variable->initial, item->size, true) : 0;
}

static int prepare_device(void) {
  static uint64_t epoch;
  for (const struct declared *each = declared_variables; each && epoch != mappings_epoch; each = each->next)
    TRY(map_declared(each));
  epoch = mappings_epoch;
  return fill_blank_copies();
}

static int select_device(int number) {
  if (!is_device(number))
    return fail(NOMP_USER_INPUT_IS_INVALID,
                "there is no device %d: a process drives device 0, and the host is 1\n"
                "help: count the devices with `omp_get_num_devices`, and choose device 0 with NOMP_DEVICE",
                number);
  return prepare_device();
}

int nomp_omp_offloads(const char *file, int line, int number) {
  if (is_host(number) || number == nomp_omp_hosted_device || !nomp_omp_get_num_devices())
    return 0;
  IN_SESSION(file, line, select_device(number));
  return 1;
}

static int find_presence(const void *pointer, size_t bytes, bool *answer) {
  *answer = mapping_holding(range_from((uintptr_t)pointer, 0, (int64_t)bytes));
  return 0;
}

static bool is_present(const char *routine, const void *pointer, size_t bytes) {
  bool answer = false;
  nomp_omp_offloads(routine, 0, 0);
  IN_SESSION(routine, 0, find_presence(pointer, bytes, &answer));
  return answer;
}

static void refuse(const char *routine, const char *problem) {
  IN_SESSION(routine, 0, fail(NOMP_USER_MAP_PTR_IS_INVALID, "%s", problem));
}

int nomp_omp_target_is_present(const void *host, int number) {
  return is_host(number) ||
         (is_device(number) && (!host || memory_is_unified || is_present("omp_target_is_present", host, 1)));
}

int nomp_omp_target_is_accessible(const void *host, size_t bytes, int number) {
  (void)host, (void)bytes;
  return is_host(number) || (is_device(number) && memory_is_unified);
}

void *nomp_omp_get_mapped_ptr(const void *host, int number) {
  if (is_device(number) && is_present("omp_get_mapped_ptr", host, 1))
    return acc_deviceptr((void *)host);
  return nomp_omp_target_is_accessible(host, 1, number) ? (void *)host : NULL;
}

void *nomp_omp_target_alloc(size_t bytes, int number) {
  if (nomp_omp_target_is_accessible(NULL, bytes, number))
    return bytes ? malloc(bytes) : NULL;
  return is_device(number) ? acc_malloc(bytes) : NULL;
}

void nomp_omp_target_free(void *address, int number) {
  if (!address || nomp_omp_target_is_accessible(address, 1, number))
    free(address);
  else if (is_device(number) && is_present("omp_target_free", address, 1))
    acc_free(address);
  else
    refuse("omp_target_free", "this pointer did not come from `omp_target_alloc` for this device");
}

/* Unified memory is the host's, unless a mapping holds it. CUDA's own allocations are in no mapping. */
static bool is_device_memory(const void *address, size_t bytes, int number) {
  if (is_host(number))
    return false;
  bool is_known = is_present("omp_target_memcpy", address, bytes);
  if (!is_known && !memory_is_unified && backend != &cuda_backend)
    refuse("omp_target_memcpy", "these bytes are not in one block of device memory\n"
                                "help: pass an address from `omp_target_alloc` or `use_device_ptr`");
  return is_known || !memory_is_unified;
}

int nomp_omp_target_memcpy(void *to, const void *from, size_t bytes, size_t to_offset, size_t from_offset,
                           int to_device, int from_device) {
  if (!(is_host(to_device) || is_device(to_device)) || !(is_host(from_device) || is_device(from_device)))
    return EINVAL;
  if (!bytes)
    return 0;
  if (!to || !from)
    return EINVAL;
  char *target = (char *)to + to_offset, *source = (char *)from + from_offset;
  bool writes = is_device_memory(target, bytes, to_device);
  bool reads = is_device_memory(source, bytes, from_device);
  if (writes)
    (reads ? acc_memcpy_device : acc_memcpy_to_device)(target, source, bytes);
  else if (reads)
    acc_memcpy_from_device(target, source, bytes);
  else
    memmove(target, source, bytes);
  return 0;
}

int nomp_omp_target_memcpy_rect(void *to, const void *from, size_t size, int rank, const size_t *volume,
                                const size_t *to_offsets, const size_t *from_offsets, const size_t *to_shape,
                                const size_t *from_shape, int to_device, int from_device) {
  if (!to && !from) /* a query for the highest rank */
    return INT_MAX;
  if (!to || !from || rank < 1)
    return EINVAL;
  if (rank == 1)
    return nomp_omp_target_memcpy(to, from, *volume * size, *to_offsets * size, *from_offsets * size,
                                  to_device, from_device);
  size_t to_row = size, from_row = size;
  for (int k = 1; k < rank; k++)
    to_row *= to_shape[k], from_row *= from_shape[k];
  for (size_t row = 0; row < *volume; row++)
    TRY(nomp_omp_target_memcpy_rect((char *)to + (*to_offsets + row) * to_row,
                                    (const char *)from + (*from_offsets + row) * from_row, size, rank - 1,
                                    volume + 1, to_offsets + 1, from_offsets + 1, to_shape + 1,
                                    from_shape + 1, to_device, from_device));
  return 0;
}

/* Sets `address` to the device memory that a host address was associated with. */
static int find_association(uintptr_t host, size_t bytes, bool *is_taken, uintptr_t *address) {
  const struct mapping *mapping = mapping_overlapping(range_from(host, 0, (int64_t)bytes));
  *is_taken = mapping;
  *address = mapping && mapping->host.start == host && mapping->shift ? host + mapping->shift : 0;
  return 0;
}

static int own_association(uintptr_t host) {
  struct mapping *mapping = mapping_holding(range_from(host, 0, 1));
  if (mapping)
    openmp_owns(mapping);
  return 0;
}

int nomp_omp_target_associate_ptr(const void *host, const void *address, size_t bytes, size_t offset,
                                  int number) {
  static const char routine[] = "omp_target_associate_ptr";
  uintptr_t wanted = (uintptr_t)address + offset, found = 0;
  bool is_taken = false;
  if (!is_device(number) || !host || !address || !bytes || memory_is_unified)
    return EINVAL;
  nomp_omp_offloads(routine, 0, number);
  IN_SESSION(routine, 0, find_association((uintptr_t)host, bytes, &is_taken, &found));
  if (is_taken)
    return found == wanted ? 0 : EINVAL;
  if (backend != &cuda_backend && !is_present(routine, (const void *)wanted, bytes))
    refuse(routine, "these bytes are not in one block of device memory");
  acc_map_data((void *)host, (void *)wanted, bytes);
  IN_SESSION(routine, 0, own_association((uintptr_t)host));
  return 0;
}

int nomp_omp_target_disassociate_ptr(const void *host, int number) {
  uintptr_t found = 0;
  bool is_taken = false;
  if (is_device(number))
    IN_SESSION("omp_target_disassociate_ptr", 0, find_association((uintptr_t)host, 1, &is_taken, &found));
  if (found)
    acc_unmap_data((void *)host);
  return found ? 0 : EINVAL;
}
