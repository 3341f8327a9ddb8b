"""The syntax and clause rules of OpenACC and OpenMP directives."""
