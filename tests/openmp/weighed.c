/* Plain loops that do and do not pay on a GPU. */
#include <stdio.h>
#include <stdlib.h>

enum { SHORT = 40, LONG = 1 << 18, STEPS = 4000 };
static int sizes[2] = {SHORT, 3};
static unsigned line[SHORT][3], sent[LONG], field[LONG], edge[SHORT];

static void tiny(void) {
  unsigned total = 0;
#pragma omp parallel
  for (int step = 0; step < STEPS; step++) {
#pragma omp for reduction(+ : total)
    for (int i = 0; i < sizes[0]; i++)
      for (int m = 0; m < sizes[1]; m++) total += line[i][m] = line[i][m] * 3 + i + step;
  }
  printf("%u\n", total);
}

/* The host needs the whole array after each loop. */
static void copied(void) {
  unsigned total = 0;
  for (int step = 0; step < 200; step++) {
#pragma omp parallel for
    for (int i = 0; i < LONG; i++) sent[i]++;
    for (int i = 0; i < LONG; i++) total += sent[i] ^= i;
  }
  printf("%u\n", total);
}

/* The short loop is a loss too, but a smaller one than bringing `field` back. */
static void beside(void) {
  for (int step = 0; step < 2000; step++) {
#pragma omp parallel for
    for (int i = 0; i < LONG; i++) field[i] = field[i] * 5 + i;
#pragma omp parallel for
    for (int i = 0; i < SHORT; i++) edge[i] = edge[i] * 7 + i;
  }
  printf("%u %u\n", field[77], edge[5]);
}

static int alike(const void *a, const void *b) { return a != b; }

/* A call that nomp cannot follow ends each pack. */
static void rows(int n) {
  unsigned **cells = malloc(n * sizeof *cells);
  for (int i = 0; i < n; i++) cells[i] = calloc(4, sizeof **cells);
  for (int step = 0; step < 20; step++) {
#pragma omp parallel for
    for (int i = 0; i < n; i++) cells[i][step % 4] += i;
    qsort(edge, 1, sizeof *edge, alike);
  }
  printf("%u\n", cells[77][1]);
}

int main(int argc, char **argv) {
  char which = argc > 1 ? argv[1][0] : 0;
  if (which == 't') tiny();
  if (which == 'c') copied();
  if (which == 'r') rows(20000);
  if (which == 'b') beside();
}
