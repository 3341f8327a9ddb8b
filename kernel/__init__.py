"""What a loop nest means: the typed IR, the rules of C and dependence proofs."""
