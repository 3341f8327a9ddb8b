/* Start the OpenMP threads of CPU kernels, away from the core of the thread that launches them.

   In a virtual machine, Linux often starts a thread on its creator's core. OpenMP's threads wait by spinning,
   so each parallel loop would then take a scheduler tick, until the two are moved apart some 10 ms later. */
#include "team.h"

#include <dlfcn.h>
#include <sched.h>
#include <stdint.h>

#include "floating.h"
#include "settings.h"

/* GCC's entry for `omp parallel`, which LLVM's library has too. */
static void (*run_on_team)(void (*body)(void *), void *argument, unsigned threads, unsigned flags);
/* OpenMP keeps a team for each thread that starts one. */
static __thread bool leads_team, has_left;
static __thread cpu_set_t own_cores;

void team_find_library(void *module) {
  /* In the order in which the loader bound the module's own calls. */
  void *const scopes[] = {RTLD_DEFAULT, module};
  for (size_t k = 0; k < 2 && !run_on_team; k++)
    run_on_team = (__typeof__(run_on_team))dlsym(scopes[k], "GOMP_parallel");
}

static void leave_core(void *leaders_core) {
  if (leads_team || sched_getaffinity(0, sizeof own_cores, &own_cores))
    return;
  cpu_set_t others = own_cores;
  CPU_CLR((size_t)(intptr_t)leaders_core, &others);
  has_left = !sched_setaffinity(0, sizeof others, &others);
}

static void unbind(void *unused) {
  (void)unused;
  if (has_left)
    sched_setaffinity(0, sizeof own_cores, &own_cores);
  has_left = false;
}

/* With a thread more than there are cores, GCC's library sleeps rather than spins, so that the new threads get
   to run at once. The second team drops that thread, and wakes the others while they are still kept away. */
static void start_apart(unsigned threads) {
  run_on_team(leave_core, (void *)(intptr_t)sched_getcpu(), threads + 1, 0);
  run_on_team(unbind, NULL, threads, 0);
}

void team_start(void) {
  if (leads_team || !run_on_team || settings.threads < 2)
    return;
  leads_team = true;
  IN_DEFAULT_MODE(start_apart((unsigned)settings.threads));
}
