// Whether these iterations conflict is easy to tell, but for which `shift` they do would take isl minutes.
#include <stdio.h>

static unsigned out[700];

static void mix(unsigned char shift, int n) {
#pragma nomp for
  for (int i = 0; i < n; i++) {
    out[i + (int)((unsigned long)(i + shift) % 251)] += out[i] / 2;
    out[i] += i;
  }
}

int main(void) {
#pragma nomp update(to: out)
  mix(255, 100);
#pragma nomp update(from: out)
  printf("%u %u\n", out[50], out[150]);
  return 0;
}
