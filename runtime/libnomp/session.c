#include "session.h"

#include <pthread.h>
#include <time.h>

#include "check.h"
#include "floating.h"
#include "sequences.h"
#include "settings.h"
#include "worker.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool forked, forked_with_driver;

void session_lock(void) { pthread_mutex_lock(&lock); }

bool session_try_lock(void) { return !pthread_mutex_trylock(&lock); }

void session_unlock(void) {
  probe_expire();
  pthread_mutex_unlock(&lock);
}

static void prepare_to_fork(void) {
  session_lock();
  sequence_end_quietly();
}

/* The child has none of the parent's threads: OpenMP would wait for them for ever, and so would a driver. */
static void continue_in_child(void) {
  forked = true;
  forked_with_driver |= backend && !backend->on_host;
  settings.threads = 1;
  mappings_epoch++;
  worker_disconnect();
  profile_disown();
  trace_disown();
  session_unlock();
}

/* Not for ever: a signal handler may call `exit` in the middle of a launch. */
static bool lock_at_exit(void) {
  return !pthread_mutex_timedlock(&lock, &(struct timespec){time(NULL) + 2, 0});
}

/* Registered after the driver's own exit handlers, so that it runs before them. */
static void drain_at_exit(void) {
  if (!backend || forked_with_driver || !lock_at_exit())
    return;
  if (backend && !device_was_reset() && device_sync())
    say(ERRORS, "nomp: error: a kernel failed after its launch: %s", failure.message.data);
  session_unlock();
}

/* A destructor, so that it comes after pragmas in the program's exit handlers. */
__attribute__((destructor)) static void report_at_exit(void) {
  if (profiling && lock_at_exit()) {
    profile_report();
    session_unlock();
  }
  if (settings.check && lock_at_exit()) {
    check_at_exit();
    session_unlock();
  }
}

/* At load, because a program may use OpenMP itself and then fork, all before its first pragma. */
__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(prepare_to_fork, session_unlock, continue_in_child);
}

static int report_forked(void) {
  return fail(NOMP_INITIALIZE_FAILURE,
              "the %s device cannot be used in a process that was forked after it was "
              "opened\nhelp: fork before the first pragma, or use NOMP_BACKEND=cpu",
              device.backend);
}

int session_begin(int argc, const char *const *argv) {
  static bool drains_at_exit[2]; /* for a driver, and for the host */
  if (forked_with_driver)
    return report_forked();
  TRY(settings_read(argc, argv));
  if (forked)
    settings.threads = 1;
  int status;
  IN_DEFAULT_MODE(status = device_open());
  TRY(status);
  TRY(profile_begin_session());
  if (!drains_at_exit[backend->on_host])
    drains_at_exit[backend->on_host] = !atexit(drain_at_exit);
  return 0;
}

int session_require(void) {
  return !backend ? session_begin(0, NULL) : forked_with_driver ? report_forked() : device_recover();
}

int session_end(void) {
  if (!backend || forked_with_driver)
    return 0;
  int status = device_was_reset() ? 0 : device_sync();
  api_forget();
  kernels_free();
  workspace_free();
  mappings_free();
  check_end_session();
  backend->close();
  backend = NULL;
  backend_is_exposed = false;
  return status;
}
