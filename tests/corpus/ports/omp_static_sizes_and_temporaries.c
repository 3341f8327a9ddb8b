// Sizes in a static array, static temporaries, and short loops launched with changing values and arrays.
// flags: -fnomp-openmp
// parallel: smooth_17 scale_27
#include <stdio.h>

enum { N = 40 };
static int points[2], lengths[2] = {N, 0};
static double u[N][N], v[N][N], tmp, kept, passed;

static double square(double x) { return x * x; }

static void smooth(void) {
  // Nothing reads `tmp` before setting it.
#pragma omp parallel
  for (int j = 1; j < points[1] - 1; j++) {
    int i;
#pragma omp for
    for (i = 0; i < points[0]; i++)
      for (int k = 0; k < 2; k++) {
        tmp = u[i][j - 1] + u[i][j + 1];
        v[i][j] += square(k) * tmp;
      }
  }
}

static void scale(int n, double *to, const double *from) {
#pragma omp parallel for
  for (int i = 0; i < n; i++) to[i] += 2 * from[i];
}

// Each static is read after this returns: one by a function that does not set it, one by a caller that does.
static void leave_values(void) {
#pragma omp parallel for num_threads(1)
  for (int i = 0; i < points[0]; i++) kept = u[i][1], passed = u[i][2], v[i][0] = kept + passed;
}

static double after_a_call(void) {
  passed = -1;
  leave_values();
  return passed;
}

// The loop shortens itself, through a pointer to its bound.
static int shrink(int *bound) {
  int trips = 0;
#pragma omp parallel for num_threads(1)
  for (int k = 0; k < 1; k++)
    for (int i = 0; i < lengths[0]; i++) --*bound, trips++;
  return trips;
}

static double last_of_a_row(int n) {
  double row[n];
#pragma omp parallel for
  for (int i = 0; i < n; i++) row[i] = i + u[i][3];
  return row[n - 1];
}

int main(void) {
  for (int i = 0; i < N * N; i++) u[i / N][i % N] = i % 17;
  for (int size = 10; size <= N; size += 15) {
    points[0] = size, points[1] = N + 10 - size;
    smooth();
    scale(size, v[size / 2], u[3]);
    scale(size, v[2], v[2]);
    scale(size - 10, v[3], u[size / 2]);
    double sum = 0, last = after_a_call();
    for (int i = 0; i < N * N; i++) sum += v[i / N][i % N] * (i % 5);
    printf("%.0f %.0f %.0f %.0f\n", sum, last, kept, last_of_a_row(size));
  }
  printf("%d\n", shrink(lengths));
  return 0;
}
