/* A program that reads a clock may be timing its launches, so those that wait are started first.

   `omp_get_wtime` and `MPI_Wtime` end up here too. */
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <signal.h>
#include <sys/time.h>
#include <time.h>

#include "allocations.h"
#include "sequences.h"
#include "session.h"

#define EXPORTED __attribute__((visibility("default"), weak))

/* The code whose readings count. Any other, such as an allocator's or a driver's, may hold a lock that a launch needs. */
static struct {
  struct range *segments;
  size_t count;
} timing;

static bool may_be_timing(uintptr_t caller) {
  for (size_t k = 0; k < timing.count; k++)
    if (overlap(timing.segments[k], range_from(caller, 0, 1)))
      return true;
  return false;
}

static bool holds(const struct dl_phdr_info *module, const void *address) {
  for (size_t k = 0; k < module->dlpi_phnum; k++)
    if (overlap(loaded_segment(module, k), range_from((uintptr_t)address, 0, 1)))
      return true;
  return false;
}

struct landmarks {
  const void *site, *openmp, *mpi, *allocator, *next_allocator;
};

static int note_module(struct dl_phdr_info *module, size_t size, void *argument) {
  (void)size;
  const struct landmarks *at = argument;
  bool counts = !*module->dlpi_name || holds(module, at->site) || holds(module, at->openmp) || holds(module, at->mpi);
  bool allocates = holds(module, holds(module, &timing) ? at->next_allocator : at->allocator);
  for (size_t k = 0; counts && !allocates && k < module->dlpi_phnum; k++) {
    struct range segment = loaded_segment(module, k);
    if (!is_empty(segment) && !may_be_timing(segment.start)) {
      timing.segments = reallocate(timing.segments, timing.count + 1, sizeof segment);
      timing.segments[timing.count++] = segment;
    }
  }
  return 0;
}

void clocks_note_site(const struct nomp_site *site) {
  /* Under `-static` the executable holds libnomp, and maybe the C library, whose allocator reads no clock. */
  extern void *__libc_malloc(size_t) __attribute__((weak, visibility("default")));
  const void *next = dlsym(RTLD_NEXT, "malloc");
  struct landmarks landmarks = {site, dlsym(RTLD_DEFAULT, "omp_get_wtime"), dlsym(RTLD_DEFAULT, "PMPI_Wtime"),
                                dlsym(RTLD_DEFAULT, "malloc"), next == __libc_malloc ? NULL : next};
  dl_iterate_phdr(note_module, &landmarks);
}

/* A handler may have interrupted `malloc`. Its signal is blocked while it runs. */
static bool may_be_in_handler(void) {
  sigset_t blocked;
  struct sigaction action;
  pthread_sigmask(SIG_BLOCK, NULL, &blocked);
  for (int each = 1; each < NSIG && !sigisemptyset(&blocked); each++)
    if (sigismember(&blocked, each) == 1 && !sigaction(each, NULL, &action) && action.sa_handler != SIG_DFL &&
        action.sa_handler != SIG_IGN)
      return true;
  return false;
}

/* The lock is taken if this is libnomp's own call, or a driver's. */
static void before_reading(const void *caller) {
  if (!is_in_sequence() || !session_try_lock())
    return;
  int saved = errno;
  if (may_be_timing((uintptr_t)caller) && !may_be_in_handler())
    sequence_end_quietly();
  session_unlock();
  errno = saved;
}

#define READ(name, ...)                                                                                      \
  static __typeof__(name) *_Atomic next;                                                                     \
  before_reading(__builtin_return_address(0));                                                               \
  if (!next)                                                                                                 \
    next = (__typeof__(name) *)dlsym(RTLD_NEXT, #name);                                                      \
  return next(__VA_ARGS__)

EXPORTED int clock_gettime(clockid_t which, struct timespec *time) { READ(clock_gettime, which, time); }

EXPORTED int timespec_get(struct timespec *time, int base) { READ(timespec_get, time, base); }

EXPORTED int gettimeofday(struct timeval *time, void *zone) { READ(gettimeofday, time, zone); }

/* A program may have a `clock` of its own, even a variable. So a static link does not wrap this one, which replaces the C
   library's. */
EXPORTED clock_t clock(void) {
  before_reading(__builtin_return_address(0));
  struct timespec used;
  if (clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used))
    return (clock_t)-1;
  return used.tv_sec * CLOCKS_PER_SEC + used.tv_nsec / (1000000000 / CLOCKS_PER_SEC);
}
