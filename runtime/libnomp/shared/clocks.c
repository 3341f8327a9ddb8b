/* A program that reads a clock may be timing its launches, so those that wait are started first.

   `omp_get_wtime` and `MPI_Wtime` end up here too. Only the shared library has this file. */
#include <dlfcn.h>
#include <errno.h>
#include <sys/time.h>
#include <time.h>

#include "../sequences.h"
#include "../session.h"

#define EXPORTED __attribute__((visibility("default")))

static void *module_of(const void *address) {
  Dl_info found;
  return address && dladdr(address, &found) ? found.dli_fbase : NULL;
}

/* An allocator reads the clock whenever it likes, and with its own locks held. */
static bool is_allocator(const void *caller) {
  static const void *latest;
  static bool answer;
  if (caller != latest) {
    void *module = module_of(latest = caller);
    answer = module == module_of(dlsym(RTLD_DEFAULT, "malloc")) || module == module_of(dlsym(RTLD_NEXT, "malloc"));
  }
  return answer;
}

/* The lock is taken if this is libnomp's own call, or a driver's. */
static void before_reading(const void *caller) {
  if (!is_in_sequence() || !session_try_lock())
    return;
  int saved = errno;
  if (!is_allocator(caller))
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

EXPORTED clock_t clock(void) { READ(clock, ); }
