// A subscript stays inside its member array, so it cannot change the field that follows.
#include <stdio.h>

struct tally { long count[26], weight; };

int main(void) {
  struct tally tally = {{0}, 2}, *t = &tally;
  unsigned char text[] = "abcabcz";
#pragma nomp update(to: tally, text)
#pragma nomp for
  for (int i = 0; i < 7; i++) {
#pragma nomp atomic
    t->count[text[i] - 'a'] += t->weight;
  }
#pragma nomp update(from: tally)
  printf("%ld\n", tally.count[0]);
  return 0;
}
