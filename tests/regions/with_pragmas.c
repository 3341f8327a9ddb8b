// Regions with clauses, with other pragmas inside, and with other threads at work.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { N = 6000 };
static double a[N], b[N], columns[N][2];
static int order[N], bins[8];

static void marked(int n, double *to) {
#pragma nomp for name("marked")
  for (int i = 0; i < n; i++) to[i] += i % 3;
}

static void clauses(void) {
  double sum = 0;
#pragma nomp region reduce("sum", "+") name("named")
  {
    for (int i = 0; i < N; i++) order[i] = N - 1 - i, a[i] = i % 9;
#pragma nomp for independent("i") name("scatter")
    for (int i = 0; i < N; i++) b[order[i]] = a[i];
    for (int i = 0; i < N; i++) sum = b[i] + 1, a[i] = sum * sum;
    for (int i = 0; i < N; i++) sum += b[i];
    marked(N, b);
    for (int i = 0; i < N; i++) {
#pragma nomp atomic
      bins[(int)b[i] % 8]++;
    }
#pragma nomp region
    marked(N, b);
  }
  printf("%g %g %d\n", sum, b[5], bins[3]);
}

static void mapped(void) {
#pragma nomp update(to: a)
  marked(N, a);
#pragma nomp region
  for (int t = 0; t < 3; t++) {
    printf("%g\n", a[t + 1]);
    a[t] = 100;
    for (int i = 0; i < N; i++) b[i] += a[i] *= 2;
    marked(N, a);
    a[50]++;
  }
  marked(N, a);
#pragma nomp update(from: a) (free: a)
  printf("%g %g %g\n", a[0], a[50], b[50]);
}

static void *fill_column(void *argument) {
  double *column = argument;
#pragma nomp region
  for (int t = 0; t < 20; t++) {
    for (int i = 0; i < N; i++) column[2 * i] += i % 4 + 1;
    if (column[0] < 0) puts("negative");
  }
  return NULL;
}

static void threads(void) {
  pthread_t other;
  pthread_create(&other, NULL, fill_column, &columns[0][1]);
  fill_column(&columns[0][0]);
  pthread_join(other, NULL);
  printf("%g %g\n", columns[N / 2 + 1][0], columns[N / 2 + 2][1]);
}

int main(void) {
  clauses();
  mapped();
  threads();
  return 0;
}
