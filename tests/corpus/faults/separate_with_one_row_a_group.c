// A group that holds one row, with long rows separated, gives each row's sum.
#include <stdio.h>

int main(void) {
  int n = 2, start[3] = {0, 30, 34}, a[34], c[2] = {0};
  for (int k = 0; k < 34; k++)
    a[k] = k;
#pragma nomp update(to: start, a, c)
#pragma nomp for lone.rows(i, k)
  for (int i = 0; i < n; i++) {
    int sum = 1;
    for (int k = start[i]; k < start[i + 1]; k++)
      sum += a[k];
    c[i] = sum + i;
  }
#pragma nomp update(from: c)
  printf("%d %d\n", c[0], c[1]);
  return 0;
}
