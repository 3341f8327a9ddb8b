"""The threads of CPU kernels."""

import os

import pytest
import support

# It tells libnomp that every thread is on the first core, and counts the moves away from there.
PROGRAM = r"""
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>

static cpu_set_t every;
static _Atomic int moves, cores_at_the_end;

int sched_getcpu(void) {
  int core = 0;
  while (!CPU_ISSET(core, &every)) core++;
  return core;
}

int sched_setaffinity(pid_t thread, size_t size, const cpu_set_t *cores) {
  moves += !CPU_ISSET(sched_getcpu(), cores);
  cores_at_the_end = CPU_COUNT(cores);
  return pthread_setaffinity_np(pthread_self(), size, cores);
}

int main(void) {
  static double a[1 << 20];
  sched_getaffinity(0, sizeof every, &every);
#pragma nomp update(to: a)
  for (int turn = 0; turn < 3; turn++) {
#pragma nomp for
    for (int i = 0; i < 1 << 20; i++) a[i] += i;
  }
#pragma nomp update(from: a)
  printf("%g %d %d\n", a[5], moves, cores_at_the_end);
}
"""


def test_new_threads_leave_their_leaders_core_once_and_stay_unbound(tmp_path):
    if (cores := len(os.sched_getaffinity(0))) < 2:
        pytest.skip("needs two cores")
    (tmp_path / "program.c").write_text(PROGRAM)
    binary = support.build(tmp_path / "program.c", tmp_path / "program", "-rdynamic")
    # The team's other thread moves, and so does the spare one that it starts with.
    assert support.execute(binary, env={"OMP_NUM_THREADS": 2}).stdout == f"15 2 {cores}\n"
