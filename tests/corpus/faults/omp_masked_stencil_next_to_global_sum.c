// A subscript that a mask keeps inside its array does not reach the variable next to that array.
// flags: -fnomp-openmp
#include <stdio.h>

enum { N = 1000 };
double total, field[N], count;
int is_interior[N];

static void differences(int n, const double *x) {
#pragma omp parallel for reduction(+: total, count)
  for (int i = 0; i < n; i++)
    if (is_interior[i]) {
      total += x[i + 1] - x[i - 1];
      count += 1;
    }
}

int main(void) {
  for (int i = 0; i < N; i++) {
    field[i] = i % 19;
    is_interior[i] = i > 0 && i < N - 1;
  }
  differences(N, field);
  printf("%g %g\n", total, count);
  return 0;
}
