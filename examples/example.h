/* What the examples share: input data, checksums and timing. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#ifndef REAL
#define REAL double
#endif
typedef REAL real;

/* With -DBARE, each kernel is a plain `for` that gets the default schedule. */
#define PRAGMA(...) _Pragma(#__VA_ARGS__)
#ifdef BARE
#define KERNEL(clauses, annotation) PRAGMA(nomp for clauses)
#else
#define KERNEL(clauses, annotation) PRAGMA(nomp for clauses annotation)
#endif

static inline double now(void) {
  struct timespec t;
  timespec_get(&t, TIME_UTC);
  return t.tv_sec + 1e-9 * t.tv_nsec;
}

static inline int argument(int argc, char **argv, int position, int otherwise) {
  return position < argc ? atoi(argv[position]) : otherwise;
}

static inline unsigned random_bits(void) {
  static unsigned long long state = 1;
  state = state * 6364136223846793005ull + 1442695040888963407ull;
  return state >> 40;
}

/* Values in [0, 1), on the host and on the device. */
static inline real *random_array(size_t n) {
  real *a = (real *)malloc((n + 1) * sizeof *a);
  for (size_t i = 0; i < n; i++) a[i] = random_bits() / 16777216.0;
#pragma nomp update(to: a[0, n])
  return a;
}

static inline void print_checksum(const char *name, real *a, size_t n) {
#pragma nomp update(from: a[0, n])
  double sum = 0;
  for (size_t i = 0; i < n; i++) sum += (1 + i % 101) * (double)a[i];
  printf("%s %.9e\n", name, sum);
}

static inline void wait_for_device(void) {
#pragma nomp sync
}

/* Runs the statement. With REPEATS in the environment, also reports its best time over that many more runs. */
#define TIMED(name, ...) \
  do { \
    const int repeats = getenv("REPEATS") ? atoi(getenv("REPEATS")) : 0; \
    double best = INFINITY; \
    for (int run = 0; run <= repeats; run++) { \
      const double start = now(); \
      __VA_ARGS__; \
      wait_for_device(); \
      if (run) best = fmin(best, now() - start); \
    } \
    if (repeats) fprintf(stderr, "seconds %s %.9f\n", name, best); \
  } while (0)
