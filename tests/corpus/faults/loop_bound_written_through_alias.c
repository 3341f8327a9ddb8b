// A loop's condition is evaluated before every iteration, so a write through another pointer can end it.
#include <stdio.h>

static void fill(const int *count, int *values) {
#pragma nomp for
  for (int i = 0; i < count[0]; i++)
    values[i] = 3;
}

int main(void) {
  int record[10] = {10};
#pragma nomp update(to: record)
  fill(record, record);
#pragma nomp update(from: record)
  for (int i = 0; i < 10; i++)
    printf("%d\n", record[i]);
  return 0;
}
