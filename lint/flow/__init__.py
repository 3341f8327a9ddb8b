"""Host data flow: follow a program from `main`, and keep account of which copy of each array is current."""
