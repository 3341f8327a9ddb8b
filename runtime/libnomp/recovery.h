/* Carry a session on when its device is reset, or cannot compile a kernel. */
#pragma once

#include "mappings.h"

/* If the program has reset the device, mark what that destroyed and return true. The device stays closed. */
bool device_was_reset(void);
/* Open the device again if it was reset. */
int device_recover(void);
/* Drop the lost mappings inside the range, which is about to be mapped afresh. */
void forget_lost_mappings(struct range range);

/* Set together with a failure to compile that another back end might not have. */
extern bool device_is_unfit;
/* Set once the program knows its back end, or holds a handle of it. */
extern bool backend_is_exposed;
/* After a failure: whether the session has moved to another back end, so that the call can be repeated. */
bool backend_fell_back(void);
