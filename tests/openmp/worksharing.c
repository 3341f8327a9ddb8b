/* `omp for` inside `omp parallel`. The functions named `kept_*` must keep the host's threads. */
#include <stdio.h>
#include <stdlib.h>
#ifdef _OPENMP
#include <omp.h>
#endif

enum { N = 20000, BINS = 16 };
static double x[N], y[N];
static int place[N];

static void phases(void) {
  double scale = 0, total = 0;
  int i, steps = 0;
#pragma omp parallel private(i)
  {
#pragma omp for nowait
    for (i = 0; i < N; i++) x[i] = i % 13;
#pragma omp for schedule(dynamic, 8)
    for (i = 0; i < N; i++) place[i] = (i * 7 + 3) % N;
#pragma omp single
    scale = x[12];
    for (int step = 0; step < 3; step++) {
#pragma omp for reduction(+ : total)
      for (i = 0; i < N; i++) total += y[i] = scale * x[i] + step;
#pragma omp master
      steps++;
#pragma omp barrier
    }
  }
  printf("%.0f %d\n", total, steps);
}

static void own_sums(void) {
  struct { double even, odd; } total = {0, 0};
  long counts[BINS] = {0};
  double largest = 0, products = 0;
#pragma omp parallel reduction(+ : products)
  {
    struct { double even, odd; } part = {0, 0};
    long own[BINS] = {0};
    double most = 0;
#pragma omp for nowait
    for (int i = 0; i < N; i++) {
      if (i % 2) part.odd += x[i];
      else part.even += x[i];
      own[place[i] % BINS]++;
      most = y[i] > most ? y[i] : most;
      products += x[i] * y[i];
    }
#pragma omp critical
    {
      total.even += part.even, total.odd += part.odd;
      for (int bin = 0; bin < BINS; bin++) counts[bin] += own[bin];
      if (most > largest) largest = most;
    }
  }
  printf("%.0f %.0f %ld %.0f %.0f\n", total.even, total.odd, counts[5], largest, products);
}

static void scatter(double *to, const double *from) {
  double window[4];
#pragma omp for
  for (int i = 0; i < N; i++) {
    for (int k = 0; k < 4; k++) window[k] = from[(i + k) % N];
    to[place[i]] = window[i % 4] + window[0];
  }
}

static void nested(double *row) {
#pragma omp parallel
  scatter(row, x);
}

static void kept_tally(int *tally) {
#pragma omp for
  for (int i = 0; i < N; i++) tally[place[i] % BINS] = tally[place[i] % BINS] + 1 + (tally[place[i] % BINS] < 0);
}

static void kept_own_memory(void) {
  int total = 0;
#pragma omp parallel
  {
    int *tally = calloc(BINS, sizeof *tally);
    kept_tally(tally);
#pragma omp atomic
    total += tally[3];
    free(tally);
  }
  printf("%d\n", total);
}

static void kept_counting(void) {
  int entered = 0, threads = 1;
#pragma omp parallel num_threads(3)
  {
#pragma omp atomic
    entered++;
#pragma omp for
    for (int i = 0; i < N; i++) y[i] += 1;
  }
#ifdef _OPENMP
  threads = 3;
#endif
  printf("%d %.0f\n", entered == threads, y[N - 1]);
}

static void kept_between_loops(void) {
#pragma omp parallel
  {
    double last[2];
#pragma omp for schedule(static)
    for (int i = 0; i < N; i++) last[0] = last[1] = x[12];
#pragma omp for schedule(static)
    for (int i = 0; i < N; i++) y[i] = last[i % 2];
  }
  printf("%.0f\n", y[77]);
}

static void kept_asking(void) {
  int threads = 1;
#pragma omp parallel
  {
    scatter(y, x);
#ifdef _OPENMP
#pragma omp master
    threads = omp_get_num_threads();
#endif
  }
  printf("%d %.0f\n", threads > 0, y[3]);
}

int main(void) {
  static double rows[2][N];
  phases();
  own_sums();
  nested(y);
  printf("%.0f %.0f\n", y[3], y[N - 1]);
  /* Each of these threads starts a region of its own, and must run all of its iterations. */
#pragma omp parallel sections num_threads(2)
  {
#pragma omp section
    nested(rows[0]);
#pragma omp section
    nested(rows[1]);
  }
  printf("%.0f %.0f %.0f\n", rows[0][10], rows[0][N - 4], rows[1][10]);
  kept_own_memory();
  kept_counting();
  kept_between_loops();
  kept_asking();
  return 0;
}
