/* The arguments are the grid's rows and columns, and then maybe how often to read a clock. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

void step(int rows, int columns, int pitch, const unsigned *now, unsigned *next);

int main(int argc, char **argv) {
  const int rows = atoi(argv[1]), columns = atoi(argv[2]), pitch = columns + 2, count = (rows + 2) * pitch;
  const int timed_every = argc > 3 ? atoi(argv[3]) : 1000;
  unsigned *now = malloc(count * sizeof *now), *next = calloc(count, sizeof *next), sum = 0;
  for (int i = 0; i < count; i++) now[i] = i * 2654435761u;
#pragma nomp update(to: now[0, count], next[0, count])
  for (int t = 1; t <= 31; t++) {
    step(rows, columns, pitch, now, next);
    unsigned *spare = now;
    now = next, next = spare;
    if (t % timed_every == 0 && clock() < 0) return 1;
  }
#pragma nomp update(from: now[0, count], next[0, count])
  for (int i = 0; i < count; i++) sum = sum * 31 + (now[i] ^ next[i] >> 1);
  printf("%u\n", sum);
}
