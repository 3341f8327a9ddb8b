/* What nomp-cc turns OpenACC and OpenMP directives into. The rules of nomp_pragma.h hold here too. */

struct nomp_site;

/* One `[start:length]` of a section, in elements of `size` bytes. `of_pointer` says that it subscripts a
   pointer; otherwise it subscripts an array of `whole` bytes. */
struct nomp_extent {
  long long start, length;
  unsigned long long size, whole;
  int of_pointer;
};

enum nomp_action {
  nomp_to = 1,
  nomp_from = 2,
  nomp_allocates = 4, /* it is mapped if absent */
  nomp_required = 8,  /* it is an error if absent */
  nomp_always = 16,   /* it moves whatever its reference count */
  nomp_finalizes = 32,
  nomp_attaches = 64, /* `base` is a pointer's own address */
  nomp_is_pointer = 128 /* the item is a pointer with no section */
};

/* An item of a data clause: the `size` bytes at `base`, or a section of it with `rank` extents.
   `holder` is where a struct or an array keeps the pointer `base`, or null. */
struct nomp_item {
  const char *label;
  int action;
  const volatile void *base, *holder;
  unsigned long long size;
  int rank;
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
  nomp_moves = 1,    /* unmapped arrays are copied in and back */
  nomp_may_stay = 2, /* if that cannot be done, the caller runs the loop on the host */
  nomp_waits = 4     /* it is not `async` */
};

/* `sizes` has each parameter's bytes if it is a declared array, else 0. Returns whether the kernel ran. */
int nomp_directive_launch(const struct nomp_site *site, const volatile void *const *arguments,
                          const unsigned long long *sizes, int launching);
/* For a loop that stays on the host: it is an error if the pointer leads to mapped data. */
void nomp_directive_on_host(const char *file, int line, const char *label, const volatile void *pointer);

/* `init`, `shutdown` and `set`. A negative `type` is the current one, and so is a negative `number`. */
void nomp_acc_init(const char *file, int line);
void nomp_acc_shutdown(const char *file, int line, int type);
void nomp_acc_select(const char *file, int line, int type, int number);
void nomp_acc_default_async(int queue);
int nomp_acc_device_type(void);
