/* A session runs from initialising to finalizing. One lock guards all of libnomp's state. */
#pragma once

#include "support.h"

void session_lock(void);
void session_unlock(void);

int session_begin(int argc, const char *const *argv);
/* Begin from the environment if need be, and check that the device can be used. */
int session_require(void);
int session_end(void);

/* Drop the C API's kernel ids and error records. */
void api_forget(void);
/* Unlock, and turn a failure into an error id. */
int api_leave(int status);
