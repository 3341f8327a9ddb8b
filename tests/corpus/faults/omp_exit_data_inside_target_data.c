// OpenMP has one reference count, so `exit data` can end a mapping that an enclosing `target data` made.
// flags: -fnomp-openmp
#include <stdio.h>

int main(void) {
  int level[4] = {1, 1, 1, 1}, seen[4];
#pragma omp target data map(to: level)
  {
#pragma omp target teams distribute parallel for
    for (int i = 0; i < 4; i++)
      level[i] = 5;
#pragma omp target exit data map(from: level)
  }
  printf("from %d %d\n", level[0], level[3]);
#pragma omp target data map(to: level)
  {
#pragma omp target exit data map(delete: level)
    for (int i = 0; i < 4; i++)
      level[i] = 7;
#pragma omp target teams distribute parallel for map(to: level) map(from: seen)
    for (int i = 0; i < 4; i++)
      seen[i] = level[i];
  }
  printf("delete %d %d\n", seen[0], seen[3]);
  return 0;
}
