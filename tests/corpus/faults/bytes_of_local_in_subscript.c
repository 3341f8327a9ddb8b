// Each iteration moves its value forward by the low byte of a key, which it reads through a char pointer.
#include <stdio.h>

#define N 1000000
static int key[N];
static long a[N + 256];

int main(void) {
  for (int i = 0; i < N; i++)
    key[i] = i * 37 % 1021;
#pragma nomp update(to: key, a)
#pragma nomp for
  for (int i = 0; i < N; i++) {
    int k = key[i];
    const unsigned char *bytes = (const unsigned char *)&k;
    a[i + bytes[0]] = a[i + bytes[0]] * 3 % 1000003 + i;
  }
#pragma nomp update(from: a)
  long sum = 0;
  for (int i = 0; i < N + 256; i++)
    sum += a[i];
  printf("%ld\n", sum);
  return 0;
}
