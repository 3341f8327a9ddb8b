// Complex numbers in reductions, atomics, structs, tables and products run on every back end.
// flags: -fnomp-openmp
// parallel-count: 5
#include <complex.h>
#include <math.h>
#include <stdio.h>

enum { N = 40000, SIDE = 40 };

struct mode { int weight; float complex amplitude; double complex phase; };

static struct mode modes[N];
static double complex a[SIDE][SIDE], b[SIDE][SIDE];

static void show(double complex z) { printf("%.4f %.4f\n", creal(z), cimag(z)); }

int main(int argc, char **argv) {
  double complex turn = cexp(I * 0.001 * argc), sum = 1 - I, product = 2, bins[3] = {0};
  float complex narrow = 0;
#pragma omp parallel for
  for (int i = 0; i < N; i++) {
    static const float complex units[20] = {I, 2, -I, 1.5if};
    const float complex same[17] = {I, I};
    modes[i] = (struct mode){i % 3, units[i % 4] + same[i % 17], turn * cexp(-2 * M_PI * I * i / N)};
    __imag__ modes[i].amplitude += i % 2;
  }
#pragma omp parallel for reduction(+: sum, narrow) reduction(*: product)
  for (int i = 0; i < N; i++) {
    sum -= modes[i].weight * modes[i].amplitude;
    narrow += modes[i].amplitude;
    product *= modes[i].phase;
  }
  show(sum), show(narrow), show(product);
#pragma omp parallel for reduction(+: bins)
  for (int i = 0; i < N; i++) bins[modes[i].weight] += modes[i].amplitude;
  show(bins[0]), show(bins[2]);
#pragma omp parallel for collapse(2)
  for (int j = 0; j < SIDE; j++)
    for (int i = 0; i < SIDE; i++) a[j][i] = CMPLX(i % 5, j % 3 - i % 2);
#pragma omp parallel for
  for (int j = 0; j < SIDE; j++)
    for (int i = 0; i < SIDE; i++) {
      double complex dot = 0;
      for (int k = 0; k < SIDE; k++) dot += a[j][k] * conj(a[k][i]);
      b[j][i] = dot / turn;
    }
  show(b[3][7]), show(b[SIDE - 1][1]);
  return 0;
}
