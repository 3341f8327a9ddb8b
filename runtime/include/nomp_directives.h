/* What nomp-cc turns OpenACC and OpenMP directives into. The rules of nomp_pragma.h hold here too. */

struct nomp_site;

/* One `[start:length]` of a section, in elements of `size` bytes. `of_pointer` says that it subscripts a
   pointer; otherwise it subscripts an array, which after the first extent has `whole` bytes. */
struct nomp_extent {
  long long start, length;
  unsigned long long size, whole;
  int of_pointer, : 32;
};

enum nomp_action {
  nomp_to = 1,
  nomp_from = 2,
  nomp_allocates = 4, /* it is mapped if absent */
  nomp_required = 8,  /* it is an error if absent */
  nomp_always = 16,   /* it moves whatever its reference count */
  nomp_finalizes = 32,
  nomp_attaches = 64,    /* `base` is a pointer's own address */
  nomp_is_pointer = 128, /* the item is a pointer with no section */
  nomp_openmp = 256,     /* it has OpenMP's one reference count */
  nomp_is_member = 512   /* it is a member or an element of something else */
};

/* An item of a data clause: the `size` bytes at `base`, or a section of it with `rank` extents.
   `holder` is where a struct or an array keeps the pointer `base`, or null. */
struct nomp_item {
  const char *label;
  int action, : 32;
  const volatile void *base, *holder;
  unsigned long long size;
  int rank, : 32;
  const struct nomp_extent *extents;
};

/* A structured region. `nomp_data_end` is a `cleanup` function, and takes a null region too. */
struct nomp_region;
struct nomp_region *nomp_data_begin(const char *file, int line, const struct nomp_item *items, int count);
void nomp_data_end(struct nomp_region **region);
/* A mapped copy of a one-dimensional section that lasts as long as the region. Returns its base. */
void *nomp_data_private(struct nomp_region *region, const struct nomp_item *item);

void nomp_data_enter(const char *file, int line, const struct nomp_item *items, int count);
void nomp_data_exit(const char *file, int line, const struct nomp_item *items, int count);
void nomp_data_update(const char *file, int line, const struct nomp_item *items, int count);
/* The device address that a pointer stands for. Unless it is `required`, an unmapped one stays as it is. */
void *nomp_data_device(const char *file, int line, const char *label, const volatile void *host,
                       int required);

enum nomp_launching {
  nomp_moves = 1,        /* unmapped arrays are copied in and back */
  nomp_may_stay = 2,     /* if that cannot be done, the caller runs the loop on the host */
  nomp_waits = 4,        /* it is not `async` */
  nomp_is_target = 8,    /* it is an OpenMP `target` region */
  nomp_is_host_loop = 16, /* it uses the host's copy of what OpenMP mapped */
  nomp_is_found = 32,     /* a `region` found it, so the caller runs it if anything stops the launch */
  nomp_prefers_host = 64, /* it is short or sequential, and runs only if its data is on the device */
  nomp_is_in_region = 128
};

/* `sizes` has each parameter's bytes if it is a declared array, else 0. Returns whether the kernel ran. */
int nomp_directive_launch(const struct nomp_site *site, const volatile void *const *arguments,
                          const unsigned long long *sizes, int launching);
/* As `nomp_pragma_load`, but the address may be in the program's own device memory. */
unsigned long nomp_directive_load(const volatile void *address, unsigned long size, unsigned long holder);
/* For a loop that stays on the host: it is an error if the pointer leads to data that it should use on
   the device. */
void nomp_directive_on_host(const char *file, int line, const char *label, const volatile void *pointer);

/* Whether an OpenMP device number means nomp's device. One that does not exist is an error. */
int nomp_omp_offloads(const char *file, int line, int device);
int nomp_omp_default_device(void) __asm__("omp_get_default_device");
void nomp_omp_set_default_device(int device) __asm__("omp_set_default_device");
extern __inline__ __attribute__((__gnu_inline__, __always_inline__)) void
nomp_restore_default_device(const int *device);
extern __inline__ __attribute__((__gnu_inline__, __always_inline__)) void
nomp_restore_default_device(const int *device) {
  nomp_omp_set_default_device(*device);
}
int nomp_omp_level(void) __asm__("omp_get_level");
int nomp_omp_max_threads(void) __asm__("omp_get_max_threads");
/* `requires unified_shared_memory`. */
void nomp_omp_unify_memory(void);
/* `declare target` variables. One that `nomp_allocates` is mapped for good, with its present value if it has
   `nomp_to` and else with zeros. Every region that the host runs uses them, as in `nomp_hosted_begin`. */
void nomp_omp_declare(const struct nomp_item *items, int count);

/* A `target` region that the host runs on the device's data. Of the objects that it has `used`, those with
   `nomp_from` are shared with it, and those with `nomp_is_pointer` hold pointers. `nomp_hosted_end` is a
   `cleanup` function. `nomp_hosted_pointer` gives the region's value of a pointer. Both take a null region.
 */
struct nomp_hosted;
struct nomp_hosted *nomp_hosted_begin(const char *file, int line, const char *name,
                                      const struct nomp_region *data, const struct nomp_item *used,
                                      int count);
void *nomp_hosted_pointer(struct nomp_hosted *region, const volatile void *pointer);
void nomp_hosted_end(struct nomp_hosted **region);
/* Before `teams` with clang's OpenMP library, which drops iterations if that is in a parallel region. */
void nomp_hosted_check_level(const char *file, int line, int level);

/* `init`, `shutdown` and `set`. A negative `type` is the current one, and so is a negative `number`. */
void nomp_acc_init(const char *file, int line);
void nomp_acc_shutdown(const char *file, int line, int type);
void nomp_acc_select(const char *file, int line, int type, int number);
void nomp_acc_default_async(int queue);
int nomp_acc_device_type(void);
