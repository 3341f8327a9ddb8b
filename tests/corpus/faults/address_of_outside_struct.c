// The address of a variable from outside the kernel, or of a part of it, is the one that the host sees.
#include <stdio.h>

struct material { double density; } steel = {7.8}, wood = {0.5};
struct part { struct material *material; int is_steel; };
struct node { struct node *next; };
struct { int used; struct node nodes[4]; } pool;

int main(void) {
  struct part parts[2] = {{&steel, 0}, {&wood, 0}};
#pragma nomp update(to: parts, pool)
#pragma nomp for
  for (int i = 0; i < 2; i++)
    parts[i].is_steel = parts[i].material == &steel;
#pragma nomp for
  for (int i = 0; i < 3; i++)
    pool.nodes[i].next = &pool.nodes[i + 1];
#pragma nomp update(from: parts, pool)
  printf("%d %d %d\n", parts[0].is_steel, parts[1].is_steel, pool.nodes[0].next == &pool.nodes[1]);
  return 0;
}
