/* A time loop on the host, with an odd number of steps, over grids that no cache holds. */
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  int n = 2700;
  unsigned *now = malloc(sizeof *now * n * n), *next = calloc(n * n, sizeof *next), sum = 0;
  for (int i = 0; i < n * n; i++) now[i] = i * 2654435761u;
#pragma nomp update(to: now[0, n * n], next[0, n * n])
  for (int t = 0; t < 31; t++) {
#pragma nomp for name("step")
    for (int j = 1; j < n - 1; j++)
      for (int i = 1; i < n - 1; i++)
        next[j * n + i] = now[(j - 1) * n + i] + 3 * now[j * n + i + 1] - now[(j + 1) * n + i];
    unsigned *spare = now;
    now = next, next = spare;
  }
#pragma nomp update(from: now[0, n * n], next[0, n * n])
  for (int i = 0; i < n * n; i++) sum = sum * 31 + (now[i] ^ next[i] >> 1);
  printf("%u\n", sum);
}
