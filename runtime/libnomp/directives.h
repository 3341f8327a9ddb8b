/* What the files behind OpenACC and OpenMP directives share. Callers hold the session's lock. */
#pragma once

#include "mappings.h"
#include "session.h"

/* As the `nomp_data_` functions. */
int data_enter(const struct nomp_item *items, int count);
int data_exit(const struct nomp_item *items, int count);
int data_update(const struct nomp_item *items, int count);

/* The device address of a mapped host address, or 0. */
int window_address(uintptr_t host, uintptr_t *address);
/* Whether the program holds a device pointer, and so may use device memory behind the queue's back. */
extern bool windows_are_open;
