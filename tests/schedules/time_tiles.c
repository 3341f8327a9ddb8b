// Time loops. The arithmetic is exact, or rounds alike with and without fused multiply-add.
#include <stdio.h>
#include <stdlib.h>

#ifndef CUBE
#define CUBE
#endif
#define TEXT(...) #__VA_ARGS__
#define KERNEL(...) _Pragma(TEXT(nomp for __VA_ARGS__))

void planes(int n, int steps, double g[2][n][n]) {
  KERNEL(name("planes"))
  for (int t = 0; t < steps; t++) {
    double(*from)[n] = g[t % 2], (*to)[n] = g[!(t % 2)];
    for (int j = 1; j < n - 1; j++)
      for (int i = 1; i < n - 1; i++) to[j][i] = 0.25 * (from[j - 1][i] + from[j][i - 1] + from[j][i + 1] + from[j + 1][i]);
  }
}

void cube(int side, int steps, double (*a)[side][side], double (*b)[side][side]) {
  KERNEL(name("cube") CUBE)
  for (int t = 0; t < steps; t++) {
    for (int k = 1; k < side - 1; k++)
      for (int j = 1; j < side - 1; j++)
        for (int i = 1; i < side - 1; i++)
          b[k][j][i] = 0.125 * (a[k - 1][j][i] + a[k][j - 1][i] + a[k][j][i - 1] + a[k][j][i + 1] + a[k][j + 1][i] + a[k + 1][j][i]);
    double(*old)[side][side] = a;
    a = b, b = old;
  }
}

#ifndef CUBE_ONLY
void fields(int n, int steps, double ex[n][n], double ey[n][n], double hz[n][n]) {
  KERNEL(name("fields"))
  for (int t = 0; t < steps; t++) {
    for (int i = 0; i < n; i++) ey[0][i] = t;
    for (int j = 1; j < n; j++)
      for (int i = 0; i < n; i++) ey[j][i] -= 0.5 * (hz[j][i] - hz[j - 1][i]);
    for (int j = 0; j < n; j++)
      for (int i = 1; i < n; i++) ex[j][i] -= 0.5 * (hz[j][i] - hz[j][i - 1]);
    for (int j = 0; j < n - 1; j++)
      for (int i = 0; i < n - 1; i++) hz[j][i] -= 0.5 * (ex[j][i + 1] - ex[j][i] + ey[j + 1][i] - ey[j][i]);
  }
}

void wave(int n, int steps, double *old, double *now, double *next) {
  KERNEL(name("wave"))
  for (int t = 0; t < steps; t++) {
    for (int i = 1; i < n - 1; i++) next[i] = 0.5 * (now[i - 1] + now[i + 1]) - old[i];
    double *spare = old;
    old = now, now = next, next = spare;
  }
}

void ring(int n, int steps, double a[n][n], double b[n][n]) {
  KERNEL(name("ring"))
  for (int t = 0; t < steps; t++) {
    for (int i = 0; i < n; i++) a[0][i] = a[n - 2][i];
    for (int j = 1; j < n - 1; j++)
      for (int i = 0; i < n; i++) b[j][i] = a[j - 1][i] + a[j + 1][i];
    for (int j = 1; j < n - 1; j++)
      for (int i = 0; i < n; i++) a[j][i] = b[j][i];
  }
}

void forced(int n, int steps, int side, double a[n][n], double b[n][n], const double *force) {
  KERNEL(name("forced"))
  for (int t = 0; t < steps * side; t++) {
    for (int j = 1; j < n - 1; j++)
      for (int i = 0; i < n; i++) b[j][i] = a[j - 1][i] + a[j + 1][i] + force[t % side];
    for (int j = 1; j < n - 1; j++)
      for (int i = 0; i < n; i++) a[j][i] = b[j][i];
  }
}

void in_place(int n, int steps, double a[n][n]) {
  KERNEL(name("in_place"))
  for (int t = 0; t < steps; t++)
    for (int j = 1; j < n; j++)
      for (int i = 0; i < n; i++) a[j][i] += a[j - 1][i];
}
#endif

int main(int argc, char **argv) {
  const int n = atoi(argv[1]), count = 3 * n * n;
  double *all = malloc(count * sizeof *all);
  for (int at = 0; at < count; at++) all[at] = at * 7u % 61;
#pragma nomp update(to: all[0, count])
#ifdef CUBE_ONLY
  cube(21, 15, (void *)all, (void *)(all + 21 * 21 * 21));
#else
  planes(n, 21, (void *)all);
  fields(n, 7, (void *)all, (void *)(all + n * n), (void *)(all + 2 * n * n));
#endif
#pragma nomp update(from: all[0, count])
  unsigned long hash = 0;
  for (unsigned char *at = (void *)all; at < (unsigned char *)(all + count); at++) hash = hash * 31 + *at;
  printf("%lx\n", hash);
}
