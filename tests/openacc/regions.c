/* Prints the same with and without OpenACC. Each function is one way of writing a region. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define N 300
#define BINS 7
#define EACH_ELEMENT _Pragma("acc parallel loop copy(a[0:N])")
#define LEVELS gang vector
#define MAX(a, b) ((a) > (b) ? (a) : (b))

static double a[N], grid[20][30], next[20][30];
static int key[N];

static void show(const char *name, const double *x, int n) {
  double sum = 0;
  for (int i = 0; i < n; i++) sum += x[i] * (i % 13 + 1);
  printf("%s %.9e\n", name, sum);
}

static void macros(void) {
  EACH_ELEMENT
  for (int i = 0; i < N; i++) a[i] += 1;
  show("macros", a, N);
}

static void jacobi(void) {
  double error = 1;
  int i, j, steps = 0;
#pragma acc data copy(grid) create(next)
  while (error > 0.05 && steps++ < 50) {
    error = 0;
#pragma acc kernels
    {
      for (j = 1; j < 19; j++)
        for (i = 1; i < 29; i++) {
          next[j][i] = 0.25 * (grid[j][i + 1] + grid[j][i - 1] + grid[j - 1][i] + grid[j + 1][i]);
          error = fmax(error, fabs(next[j][i] - grid[j][i]));
        }
      for (j = 1; j < 19; j++)
        for (i = 1; i < 29; i++) grid[j][i] = next[j][i];
    }
  }
  printf("steps %d\n", steps);
  show("jacobi", &grid[0][0], 600);
}

static void implicit_ranges(int n, const double *x, double *y) {
#pragma acc parallel loop LEVELS
  for (int i = 1; i < n; i++)
    if (x[i] > 3) y[i - 1] = 2 * x[i];
}

static void row_sums(double *out) {
  double sum, largest = 0;
#pragma acc parallel loop gang copyout(out[:20]) reduction(max: largest)
  for (int j = 0; j < 20; j++) {
    sum = 0;
#pragma acc loop vector reduction(+: sum)
    for (int i = 0; i < 30; i++) sum += grid[j][i];
    out[j] = sum;
    largest = MAX(largest, sum);
  }
  printf("largest %.9e\n", largest);
}

static void private_arrays(double *out) {
  double scratch[BINS];
#pragma acc parallel loop private(scratch) copyout(out[0:N])
  for (int i = 0; i < N; i++) {
    for (int k = 0; k < BINS; k++) scratch[k] = k;
    scratch[key[i]] = a[i];
    out[i] = scratch[(key[i] + 1) % BINS] + scratch[key[i]];
  }
}

static void reduced_private_array(double *out) {
  double bins[BINS];
#pragma acc parallel loop private(bins) copyout(out[0:N])
  for (int i = 0; i < N; i++) {
    for (int k = 0; k < BINS; k++) bins[k] = 0;
#pragma acc loop vector reduction(+: bins)
    for (int k = 0; k < 50; k++) bins[k % BINS] += a[i] * k;
    out[i] = bins[0] - bins[3];
  }
}

static void array_of_each_gang(double *out) {
#pragma acc parallel copyout(out[0:N])
  {
    double scratch[BINS];
#pragma acc loop gang
    for (int i = 0; i < N; i++) {
      scratch[key[i]] = a[i];
      out[i] = scratch[key[N - 1 - (N - 1 - i)] % BINS];
    }
  }
}

static void histogram(void) {
  long count[BINS] = {5};
#pragma acc parallel loop reduction(+: count[:])
  for (int i = 0; i < N; i++) count[key[i]] += i;
  for (int k = 0; k < BINS; k++) printf("bin %ld\n", count[k]);
}

static void scatter(double *out) {
  int *where = malloc(N * sizeof *where);
  for (int i = 0; i < N; i++) where[i] = i * 7 % N;
#pragma acc kernels loop independent copyin(where[0:N]) copyout(out[0:N])
  for (int i = 0; i < N; i++) out[where[i]] = a[i];
  free(where);
}

static void atomics(void) {
  int taken = 0, slots[N] = {0}, flag = 0, found = 0;
  unsigned bits = 1;
  double total = 0;
#pragma acc parallel loop copy(taken, slots, flag, found, bits, total)
  for (int i = 0; i < N; i++) {
    int slot;
#pragma acc atomic capture
    slot = taken++;
    slots[slot] = 1;
#pragma acc atomic capture
    { bits = 3 * bits; slot = bits; }
#pragma acc atomic
    total -= key[i];
    if (key[i] == 4) found = 1;
#pragma acc atomic write
    flag = 7;
  }
  for (int i = 1; i < N; i++) slots[0] += slots[i];
  printf("atomics %d %d %d %u %.1f\n", taken, slots[0], flag + found, bits, total);
}

#pragma acc routine vector
static double dot(const double *x, int n) {
  double sum = 0;
#pragma acc loop vector reduction(+: sum)
  for (int i = 0; i < n; i++) sum += x[i] * x[i];
  return sum;
}

static void routine(double *out) {
#pragma acc parallel loop gang copyout(out[0:20])
  for (int j = 0; j < 20; j++) out[j] = dot(grid[j], 30);
}

static void sparse_rows(double *out) {
  enum { ROWS = 2000 };
  static int start[ROWS + 1];
  static double y[ROWS];
  for (int i = 0; i < ROWS; i++) start[i + 1] = start[i] + i % 40;
#pragma acc parallel loop gang
  for (int i = 0; i < ROWS; i++) {
    double sum = 0;
#pragma acc loop vector reduction(+: sum)
    for (int k = start[i]; k < start[i + 1]; k++) sum += a[k % N];
    y[i] = sum;
  }
  for (int i = 0; i < ROWS; i++) out[i % N] += y[i];
}

static void annotated(void) {
#pragma acc parallel loop collapse(2)
#pragma nomp for name("tuned") stencil.sweep(j, i)
  for (int j = 0; j < 20; j++)
    for (int i = 0; i < 30; i++) next[j][i] = grid[j][i] + j;
  show("annotated", &next[0][0], 600);
}

static void racing(void) {
#pragma acc parallel loop
  for (int i = 1; i < N; i++) a[i] += a[i - 1] / 2;
  show("racing", a, N);
}

static void conditional(int on_device) {
#pragma acc serial if(on_device) async(1)
  for (int i = 0; i < N; i++) a[i] *= 0.5;
#pragma acc wait(1)
}

int main(void) {
  static double out[N];
  for (int i = 0; i < N; i++) a[i] = i % 11, key[i] = i * i % BINS;
  for (int i = 0; i < 30; i++) grid[0][i] = i;
  macros();
  jacobi();
  implicit_ranges(N, a, out), show("implicit", out, N);
  row_sums(out), show("rows", out, 20);
  private_arrays(out), show("private", out, N);
  reduced_private_array(out), show("reduced", out, N);
  array_of_each_gang(out), show("gangs", out, N);
  histogram();
  scatter(out), show("scatter", out, N);
  atomics();
  routine(out), show("routine", out, 20);
  sparse_rows(out), show("sparse", out, N);
  annotated();
  racing();
  conditional(0), conditional(1), show("conditional", a, N);
  return 0;
}
