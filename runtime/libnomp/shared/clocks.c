/* A program that reads a clock may be timing its launches, so those that wait are started first.

   `omp_get_wtime` and `MPI_Wtime` end up here too. Only the shared library has this file. */
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <sys/time.h>
#include <time.h>

#include "../sequences.h"
#include "../session.h"

#define EXPORTED __attribute__((visibility("default")))

static void *module_of(const void *address) {
  Dl_info found;
  return address && dladdr(address, &found) ? found.dli_fbase : NULL;
}

static bool is_driver(const void *address) {
  Dl_info found;
  void *library = dladdr(address, &found) ? dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
  if (!library)
    return false;
  bool answer = module_of(dlsym(library, "cuInit")) == found.dli_fbase ||
                module_of(dlsym(library, "clGetExtensionFunctionAddress")) == found.dli_fbase;
  dlclose(library);
  return answer;
}

/* An allocator or a driver reads the clock whenever it likes, and with its own locks held. */
static bool holds_locks(const void *caller) {
  static const void *latest;
  static bool answer;
  if (caller != latest) {
    void *module = module_of(latest = caller);
    answer = module == module_of(dlsym(RTLD_DEFAULT, "malloc")) || module == module_of(dlsym(RTLD_NEXT, "malloc")) ||
             is_driver(caller);
  }
  return answer;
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
  if (!may_be_in_handler() && !holds_locks(caller))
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
