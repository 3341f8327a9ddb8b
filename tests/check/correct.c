// Correct, but each part looks like a mistake.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 4096, LARGE = 1 << 18 };
struct padded { char tag; double value; };

int main(void) {
  static double x[N], scratch[N], chaos[N];
  static int where[N], count[4], flag[1], steps[N];
  static struct padded made[N], copied[N];
  double *gone = malloc(LARGE * sizeof *gone), total = 0;
  float drifting = 0;
  for (int i = 0; i < LARGE; i++) gone[i] = 1 + i % 7;
  for (int i = 0; i < N; i++) where[i] = i % 4, x[i] = (i + 0.5) / N;
#pragma nomp update(to: x, where, count, flag, gone[0, LARGE])
#pragma nomp update(alloc: scratch, chaos, steps, made, copied)

#pragma nomp for name("scratch_is_consumed")
  for (int i = 0; i < N; i++) scratch[i] = x[i] + gone[i];
#pragma nomp for name("sum_in_another_order") reduce("total", "+") reduce("drifting", "+") independent(i)
  for (int i = 0; i < LARGE; i++) total += scratch[i % N], drifting += 0.1f;

#pragma nomp for name("atomics_and_equal_stores") independent(i)
  for (int i = 0; i < N; i++) {
#pragma nomp atomic
    count[where[i]] += 1;
    flag[where[i] / 4] = 1;
  }

#pragma nomp for name("chaotic") independent(i)
  for (int i = 0; i < N; i++) {
    double z = x[i];
    for (int k = 0; k < 200; k++) z = 3.9 * z - 3.9 * z * z;
    chaos[i] = z;
    int k = 0;
    while (z < 0.9 && k < 1000) z = 3.9 * z - 3.9 * z * z, k++;
    steps[i] = k;
  }

#pragma nomp for name("fields")
  for (int i = 0; i < N; i++) made[i].tag = 'a', made[i].value = i;
#pragma nomp for name("padding_is_copied")
  for (int i = 0; i < N; i++) copied[i] = made[N - 1 - i];

#pragma nomp update(from: count, flag, chaos, steps, copied)
  printf("%.6e %d %d %g %d\n", total, count[3], flag[0], copied[1].value, drifting > 0);
}
