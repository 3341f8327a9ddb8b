/* Stands in for the dynamic loader in a static program. setup.py points libnomp's calls here.

   The linker wraps the allocator's functions and most clocks, and nomp-cc supplies a table of the kernels' code. */
#include <dlfcn.h>
#include <malloc.h>
#include <stdbool.h>
#include <string.h>

struct symbol {
  const char *name;
  void *address;
};

const bool has_no_loader = true;
extern const struct symbol nomp_linked[] __attribute__((weak, visibility("default")));
extern void omp_get_num_procs(void) __attribute__((weak, visibility("default")));
extern void __real_malloc(void), __real_calloc(void), __real_realloc(void), __real_aligned_alloc(void),
    __real_memalign(void), __real_posix_memalign(void), __real_free(void);
extern void __real_clock_gettime(void), __real_timespec_get(void), __real_gettimeofday(void);

static const struct symbol others[] = {{"malloc", __real_malloc},
                                       {"calloc", __real_calloc},
                                       {"realloc", __real_realloc},
                                       {"aligned_alloc", __real_aligned_alloc},
                                       {"memalign", __real_memalign},
                                       {"posix_memalign", __real_posix_memalign},
                                       {"free", __real_free},
                                       {"clock_gettime", __real_clock_gettime},
                                       {"timespec_get", __real_timespec_get},
                                       {"gettimeofday", __real_gettimeofday},
                                       {"malloc_usable_size", malloc_usable_size},
                                       {"omp_get_num_procs", omp_get_num_procs},
                                       {NULL, NULL}};

static void *find(const struct symbol *table, const char *name) {
  for (; table && table->name; table++)
    if (!strcmp(table->name, name))
      return table->address;
  return NULL;
}

void *static_dlsym(void *library, const char *name) {
  (void)library;
  void *address = find(others, name);
  return address ? address : find(nomp_linked, name);
}

void *static_dlopen(const char *path, int mode) {
  (void)path, (void)mode;
  return NULL;
}

const char *static_dlerror(void) { return "a static program cannot load a library"; }

int static_dladdr(const void *address, Dl_info *found) {
  (void)address, (void)found;
  return 0;
}
