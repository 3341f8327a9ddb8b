// Maxima and minima of three integers, one of them negated. NVIDIA's assembler fuses them and loses the sign.
#include <stdio.h>
#include <stdlib.h>

#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define N 1000
static int a[N], b[N], c[N], out[5][N];

int main(void) {
  for (int i = 0; i < N; i++)
    a[i] = i * 37 % 501 - 400, b[i] = i % 90 - 50, c[i] = i % 7;
#pragma nomp update(to: a, b, c, out)
#pragma nomp for
  for (int i = 0; i < N; i++)
    out[0][i] = MAX(abs(a[i]), c[i]);
#pragma nomp for
  for (int i = 0; i < N; i++)
    out[1][i] = MAX(MAX(a[i], -a[i]), c[i]);
#pragma nomp for
  for (int i = 0; i < N; i++)
    out[2][i] = MAX(MAX(b[i], -a[i]), c[i]);
#pragma nomp for
  for (int i = 0; i < N; i++)
    out[3][i] = MIN(MIN(b[i], -a[i]), c[i]);
#pragma nomp for
  for (int i = 0; i < N; i++)
    out[4][i] = MIN(MIN(b[i], a[i] * -1), c[i]) + MAX(MAX(b[i], 0 - c[i]), a[i]);
#pragma nomp update(from: out)
  for (int k = 0; k < 5; k++) {
    long sum = 0;
    for (int i = 0; i < N; i++)
      sum += out[k][i];
    printf("%ld\n", sum);
  }
  return 0;
}
