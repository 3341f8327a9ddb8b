/* For programs written against upstream libnomp's memory header. */
#ifndef NOMP_MEM_H
#define NOMP_MEM_H

#include <stdlib.h>

#define nomp_calloc(type, count) ((type *)calloc((count), sizeof(type)))
#define nomp_realloc(pointer, type, count) ((type *)realloc((pointer), (count) * sizeof(type)))
/* Takes the pointer's address, and leaves it NULL. */
#define nomp_free(address) nomp_free_and_clear((void **)(address))

static inline void nomp_free_and_clear(void **address) {
  free(*address);
  *address = NULL;
}

#endif
