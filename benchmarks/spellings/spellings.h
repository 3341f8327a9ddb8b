// Each program here does one job in several spellings. The data are small integers, so every sum is exact.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static int size(int argc, char **argv, int small, int cpu, int gpu) {
  return argc < 2 ? small : strcmp(argv[1], "gpu") ? cpu : gpu;
}

static double *numbers(size_t count, unsigned seed) {
  double *values = malloc(count * sizeof *values);
  for (size_t at = 0; at < count; at++) {
    seed = seed * 1103515245u + 12345u;
    values[at] = (int)(seed >> 16 & 7) - 4;
  }
  return values;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

static void report(const char *name, const double *values, size_t count, double seconds) {
  double sum = 0;
  for (size_t at = 0; at < count; at++) sum += values[at] * (double)(at % 11 + 1);
  printf("%s %.10g\n", name, sum);
  fprintf(stderr, "seconds %s %.7f\n", name, seconds);
}

// Times `name(...)`, with `out` a copy of `start` each time. The first run also compiles the kernel.
#define MEASURE(name, ...)                                                \
  do {                                                                    \
    double best = 1e9;                                                    \
    int runs = getenv("REPEATS") ? atoi(getenv("REPEATS")) : 1;           \
    while (runs-- > 0) {                                                  \
      memcpy(out, start, count * sizeof *out);                            \
      _Pragma("nomp update(to: out[0, count])")                           \
      _Pragma("nomp sync")                                                \
      double seconds = now();                                             \
      name(__VA_ARGS__);                                                  \
      _Pragma("nomp sync")                                                \
      seconds = now() - seconds;                                          \
      if (seconds < best) best = seconds;                                 \
    }                                                                     \
    _Pragma("nomp update(from: out[0, count])")                           \
    report(#name, out, count, best);                                      \
  } while (0)
