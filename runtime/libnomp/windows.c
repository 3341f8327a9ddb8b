/* Device pointers. Each is entered in the table of mappings as a window onto the memory that it points
   at, so kernels resolve it like any other pointer. OpenCL buffers have no address, so there a window gets
   a range of host addresses that nothing else can have. */
#include <sys/mman.h>

#include "kept.h"
#pragma GCC visibility push(default)
#include "openacc.h"
#pragma GCC visibility pop

bool windows_are_open;

static int open_window(struct place place, size_t size, struct mapping **window) {
  uintptr_t start = (uintptr_t)place.buffer + (uintptr_t)place.offset;
  bool has_addresses = backend != &opencl_backend;
  if (!has_addresses) {
    void *reserved = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (reserved == MAP_FAILED)
      return fail(NOMP_OPENCL_FAILURE, "there are no addresses left for a device pointer");
    start = (uintptr_t)reserved;
  }
  struct range range = {start, start + size};
  if (mapping_overlapping(range))
    return fail(NOMP_USER_MAP_OP_IS_INVALID, "this device memory lies at addresses that are still mapped\n"
                                             "help: end each mapping before freeing its host memory");
  *window = mapping_adopt(range, place);
  (*window)->reserved = has_addresses ? 0 : size;
  (*window)->structured = 1; /* only its owner ends it */
  windows_are_open = true;
  return 0;
}

static struct mapping *mapping_at(uintptr_t pointer) {
  bool ambiguous;
  struct mapping *mapping = mapping_holding(range_from(pointer, 0, 1));
  return mapping ? mapping : mapping_for(pointer, (struct range){0, 0}, &ambiguous);
}

static struct {
  struct mapping **windows;
  size_t count;
} borrowed;

/* `pointer` itself may lie outside the memory that holds `address`. */
static int borrow(uintptr_t pointer, uintptr_t address) {
  uintptr_t start;
  size_t size;
  struct mapping *window = mapping_holding(range_from(address, 0, 1));
  for (size_t k = 0; k < borrowed.count; k++)
    if (window == borrowed.windows[k])
      mapping_link(window, pointer);
  if (window)
    return 0;
  TRY(backend->locate(address, &start, &size));
  if (!size)
    return 0;
  /* A data clause may have mapped other parts of a block of managed memory. */
  struct range range = {start, start + size};
  for (const struct mapping *other; (other = mapping_overlapping(range));)
    range = other->host.end <= address ? (struct range){other->host.end, range.end}
                                       : (struct range){range.start, other->host.start};
  TRY(open_window((struct place){(void *)range.start, 0}, range.end - range.start, &window));
  mapping_link(window, pointer);
  backend_is_exposed = true;
  borrowed.windows = reallocate(borrowed.windows, borrowed.count + 1, sizeof *borrowed.windows);
  borrowed.windows[borrowed.count++] = window;
  return 0;
}

static bool is_unknown_array(const struct parameter *parameter, const void *pointer) {
  return parameter->residence == MAPPED && pointer && !mapping_has_base((uintptr_t)pointer) &&
         !mapping_holding(range_from((uintptr_t)pointer, 0, 1));
}

static int refuse_cuda_memory(const struct kernel *kernel, const void *const *arguments) {
  for (size_t k = 0; k < kernel->signature.count; k++) {
    const struct parameter *parameter = &kernel->signature.parameters[k];
    if (parameter->residence != BY_VALUE && is_cuda_device_memory((uintptr_t)arguments[k]))
      return fail(NOMP_USER_MAP_PTR_IS_INVALID,
                  "`%s` is in CUDA device memory, but nomp runs on the %s back end\n"
                  "help: set NOMP_BACKEND=cuda",
                  parameter->label, backend->name);
  }
  return 0;
}

int borrow_device_memory(struct kernel *kernel, const void *const *arguments) {
  if (!backend->locate) /* asking takes too long to do at every launch */
    return kernel->variants || kernel->has_started ? 0 : refuse_cuda_memory(kernel, arguments);
  const struct signature *signature = &kernel->signature;
  bool has_unknown = false;
  /* Fields come first, since the arrays' ranges depend on them. */
  for (size_t k = 0; k < signature->count; k++) {
    const struct parameter *parameter = &signature->parameters[k];
    /* Borrowing changes the epoch, so what is still bound from the last launch needed none. */
    if (parameter->residence == BY_VALUE ||
        (kernel->epoch == mappings_epoch && kernel->bindings[k].pointer == arguments[k]))
      continue;
    if (parameter->residence != MAPPED && arguments[k])
      TRY(borrow((uintptr_t)arguments[k], (uintptr_t)arguments[k]));
    has_unknown |= is_unknown_array(parameter, arguments[k]);
  }
  if (!has_unknown)
    return 0;
  TRY(kernel_derive_ranges(kernel, arguments));
  const int64_t *registers = signature->ranges.registers;
  for (size_t k = 0; k < signature->count; k++) {
    const struct parameter *parameter = &signature->parameters[k];
    uintptr_t pointer = (uintptr_t)arguments[k];
    struct range certain =
        range_from(pointer, registers[parameter->touched.certain[0]], registers[parameter->touched.certain[1]]);
    if (is_unknown_array(parameter, arguments[k]))
      TRY(borrow(pointer, is_empty(certain) ? pointer : certain.start));
  }
  return 0;
}

void return_device_memory(void) {
  while (borrowed.count)
    mapping_drop(borrowed.windows[--borrowed.count]);
}

int load_word(struct range range, size_t holder, bool may_be_borrowed, unsigned long *value) {
  if (keeps_any())
    TRY(kept_touch(range, false));
  const struct mapping *mapping = mapping_holding(range);
  uintptr_t start;
  size_t size = range.end - range.start, borrowed_size = 0;
  if (!mapping && may_be_borrowed && backend->locate)
    TRY(backend->locate(range.start, &start, &borrowed_size));
  if (borrowed_size)
    return device_read(value, (struct place){(void *)range.start, 0}, size);
  if (mapping && is_window(mapping))
    return device_read(value, place_of(mapping, range.start), size);
  probe_hold();
  if (!may_read(range))
    return 0;
  memcpy(value, (const void *)range.start, size);
  return mapping ? writes_load(mapping, range, holder, (char *)value) : 0;
}

unsigned long nomp_directive_load(const volatile void *address, unsigned long size, unsigned long holder) {
  unsigned long value = 0;
  if (address)
    IN_SESSION("nomp", 0, load_word(range_from((uintptr_t)address, 0, (int64_t)size), holder, true, &value));
  return value;
}

int window_address(uintptr_t host, uintptr_t *address) {
  struct mapping *mapping = host ? mapping_at(host) : NULL;
  *address = mapping ? host + mapping->shift : 0;
  if (mapping && mapping->first.buffer == LOST_BUFFER)
    return fail(NOMP_CUDA_FAILURE, "this data was lost when the program reset the CUDA device");
  if (!mapping || mapping->shift)
    return 0;
  if (!mapping->window) {
    TRY(open_window(mapping->first, mapping->host.end - mapping->host.start, &mapping->window));
    mapping->window->shift = mapping->host.start - mapping->window->host.start;
    mapping->exposed = true;
  }
  *address = host - mapping->window->shift;
  mapping_link(mapping->window, *address);
  return 0;
}

/* Other libraries may use the pointer at once, on queues of their own. */
static int hand_out(const char *label, uintptr_t host, bool required, uintptr_t *address) {
  TRY(window_address(host, address));
  if (!*address && host && required)
    return fail(NOMP_USER_MAP_PTR_IS_INVALID,
                "`%s` is not present on the device\nhelp: map it first, or add `if_present`", label);
  return device_sync();
}

void *nomp_data_device(const char *file, int line, const char *label, const volatile void *host,
                       int required) {
  uintptr_t address = 0;
  IN_SESSION(file, line, hand_out(label, (uintptr_t)host, required, &address));
  return (void *)(address ? address : (uintptr_t)host);
}

void *acc_deviceptr(void *host) {
  uintptr_t address = 0;
  IN_SESSION(__func__, 0, hand_out("", (uintptr_t)host, false, &address));
  return (void *)address;
}

static int find_host(uintptr_t address, uintptr_t *host) {
  struct range rest = {0, UINTPTR_MAX};
  for (const struct mapping *each; !*host && (each = mapping_lowest(rest)); rest.start = each->host.end) {
    uintptr_t candidate = each->window ? address + each->window->shift : address - each->shift;
    const struct mapping *window = each->window ? each->window : mapping_at(address);
    if (candidate != address && overlap(each->host, range_from(candidate, 0, 1)) && window != each &&
        window && window->structured && window->exposed && window->first.buffer == each->first.buffer)
      *host = candidate;
  }
  return 0;
}

void *acc_hostptr(void *address) {
  uintptr_t host = 0;
  IN_SESSION(__func__, 0, find_host((uintptr_t)address, &host));
  return (void *)host;
}

static int allocate_window(size_t bytes, void **address) {
  void *buffer;
  struct mapping *window;
  size_t capacity = round_up(bytes, 16);
  if (!bytes || capacity < bytes || backend->allocate(capacity, false, &buffer))
    return 0;
  TRY(open_window((struct place){buffer, 0}, bytes, &window));
  window->adopted = false;
  mapped_bytes += window->capacity = capacity;
  *address = (void *)window->host.start;
  return 0;
}

void *acc_malloc(size_t bytes) {
  void *address = NULL;
  IN_SESSION(__func__, 0, allocate_window(bytes, &address));
  return address;
}

static int free_window(uintptr_t address) {
  struct mapping *window = mapping_holding(range_from(address, 0, 1));
  if (!window || window->host.start != address || window->adopted || !window->exposed || window->window)
    return fail(NOMP_USER_MAP_PTR_IS_INVALID, "this pointer did not come from `acc_malloc`");
  mapping_drop(window);
  return 0;
}

void acc_free(void *address) {
  if (address)
    IN_SESSION(__func__, 0, free_window((uintptr_t)address));
}

static int find_place(const void *pointer, size_t bytes, struct place *place) {
  struct mapping *mapping = mapping_holding(range_from((uintptr_t)pointer, 0, (int64_t)bytes));
  uintptr_t start = 0;
  size_t size = 0;
  if (!mapping && backend->locate)
    TRY(backend->locate((uintptr_t)pointer, &start, &size));
  if (size && bytes <= start + size - (uintptr_t)pointer) {
    *place = (struct place){(void *)pointer, 0};
    return 0;
  }
  if (!mapping)
    return fail(NOMP_USER_MAP_PTR_IS_INVALID, "these %zu bytes are not in one block of device memory", bytes);
  mapping->version++;
  *place = place_of(mapping, (uintptr_t)pointer);
  return 0;
}

static int map_data(uintptr_t host, void *address, size_t bytes) {
  struct place place = {address, 0};
  /* On CUDA the memory may be the program's own, pinned host memory included. */
  if (backend != &cuda_backend || mapping_at((uintptr_t)address))
    TRY(find_place(address, bytes, &place));
  TRY(mappings_adopt(host, bytes, place));
  struct mapping *mapping = mapping_at(host);
  mapping->shift = (uintptr_t)address - host;
  mapping->structured = 1; /* only `acc_unmap_data` ends it */
  windows_are_open = true;
  return 0;
}

void acc_map_data(void *host, void *address, size_t bytes) {
  IN_SESSION(__func__, 0, map_data((uintptr_t)host, address, bytes));
}

static int unmap_data(uintptr_t host) {
  struct mapping *mapping = mapping_at(host);
  if (!mapping || mapping->host.start != host || !mapping->shift)
    return fail(NOMP_USER_MAP_PTR_IS_INVALID, "this pointer was not given to `acc_map_data`");
  mapping_drop(mapping);
  return 0;
}

void acc_unmap_data(void *host) { IN_SESSION(__func__, 0, unmap_data((uintptr_t)host)); }

static int copy(void *to, bool to_device, const void *from, bool from_device, size_t bytes) {
  struct place target = {0}, source = {0};
  if (!bytes)
    return 0;
  if (to_device)
    TRY(find_place(to, bytes, &target));
  if (from_device)
    TRY(find_place(from, bytes, &source));
  if (to_device && from_device)
    return to == from ? 0 : device_copy(target, source, bytes);
  return to_device ? device_write(target, from, bytes, true) : device_read(to, source, bytes);
}

#define COPY_ROUTINE(name, to_device, from_device)                                                           \
  void name(void *to, void *from, size_t bytes) {                                                            \
    IN_SESSION(#name, 0, copy(to, to_device, from, from_device, bytes));                                     \
  }                                                                                                          \
  void name##_async(void *to, void *from, size_t bytes, int async) {                                         \
    (void)async;                                                                                             \
    name(to, from, bytes);                                                                                   \
  }

COPY_ROUTINE(acc_memcpy_to_device, true, false)
COPY_ROUTINE(acc_memcpy_from_device, false, true)
COPY_ROUTINE(acc_memcpy_device, true, true)

void acc_memcpy_d2d(void *host_to, void *host_from, size_t bytes, int number_to, int number_from) {
  nomp_acc_select(__func__, 0, -1, MAX(number_to, number_from));
  IN_SESSION(__func__, 0, copy(host_to, true, host_from, true, bytes));
}

void acc_memcpy_d2d_async(void *host_to, void *host_from, size_t bytes, int number_to, int number_from,
                          int async) {
  (void)async;
  acc_memcpy_d2d(host_to, host_from, bytes, number_to, number_from);
}
