// `lastprivate` and `linear` give the original variable its value from the last iteration.
// flags: -fnomp-openmp
#include <stdio.h>

int main(void) {
  int carried = 3, last = 0, offset = 5;
  double out[100];
#pragma omp parallel for firstprivate(carried) lastprivate(carried)
  for (int i = 0; i < 100; i++) {
    out[i] = carried;
    if (i == 99)
      carried = 102;
  }
#pragma omp target teams distribute parallel for lastprivate(last) map(from: out)
  for (int i = 0; i < 100; i++) {
    last = i;
    out[i] = last;
  }
#pragma omp target simd linear(offset: 2) map(from: out)
  for (int i = 0; i < 100; i++) {
    out[i] = offset;
    offset += 2;
  }
  printf("%d %d %d %g\n", carried, last, offset, out[99]);
  return 0;
}
